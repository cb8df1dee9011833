"""Sentiment of IMDB's long reviews. Give `aclImdb/train` as data.train, and `aclImdb/test`."""

from ml_collections import ConfigDict

from bert_jax.presets import fine_tuning_config


def get_config(size: str | None = None) -> ConfigDict:
    config = fine_tuning_config("classify", size, "google-bert/bert-base-uncased")
    config.data.keep = "both"  # A review's verdict tends to come last.
    config.train.batch_size = 16
    return config
