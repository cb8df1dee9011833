"""Writing a target text for each source text."""

from ml_collections import ConfigDict

from bert_jax.presets import fine_tuning_config


def get_config(size: str | None = None) -> ConfigDict:
    return fine_tuning_config("generate", size)
