"""Finding a question's answer in its context."""

from ml_collections import ConfigDict

from bert_jax.presets import fine_tuning_config


def get_config(size: str | None = None) -> ConfigDict:
    return fine_tuning_config("span", size)
