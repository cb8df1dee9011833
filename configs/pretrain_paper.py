"""The recipe of Devlin et al. (2019), in its first phase: sequences of 128 tokens."""

from ml_collections import ConfigDict

from bert_jax.presets import base_config


def get_config(size: str | None = None) -> ConfigDict:
    config = base_config("pretrain", size)
    config.vocab.kind = "wordpiece"
    config.model.hidden_dropout_prob = 0.1
    config.model.attention_probs_dropout_prob = 0.1
    config.train.start = "random"
    config.train.batch_size = 256
    config.train.steps = 1_000_000
    config.train.learning_rate = 1e-4
    config.train.warmup = 0.01  # The paper's 10,000 steps, as a share that suits shorter runs too.
    return config
