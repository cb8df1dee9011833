"""Predicting one or several numbers for a text or a pair."""

from ml_collections import ConfigDict

from bert_jax.presets import fine_tuning_config


def get_config(size: str | None = None) -> ConfigDict:
    return fine_tuning_config("regress", size)
