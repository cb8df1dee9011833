"""Tagging each word or character, as in NER and POS."""

from ml_collections import ConfigDict

from bert_jax.presets import fine_tuning_config


def get_config(size: str | None = None) -> ConfigDict:
    return fine_tuning_config("tag", size)
