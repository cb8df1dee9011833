"""Word spacing, from correctly spaced text. By default a small model, from scratch."""

from ml_collections import ConfigDict

from bert_jax.presets import base_config


def get_config(size: str | None = None) -> ConfigDict:
    config = base_config("spacing", size)
    config.vocab.kind = "char"
    config.model.attention_probs_dropout_prob = 0.0
    config.train.warmup = 0.05
    return config
