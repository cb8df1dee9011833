"""Masked language modelling with a sentence task, tuned to learn in few steps.

The learning rate, batch size and length of the run follow the model's width and the corpus.
"""

from ml_collections import ConfigDict

from bert_jax.presets import base_config


def get_config(size: str | None = None) -> ConfigDict:
    config = base_config("pretrain", size)
    config.model.attention_probs_dropout_prob = 0.0  # Fused attention kernels have none.
    config.train.warmup = 0.05
    return config
