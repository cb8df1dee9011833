"""Sentiment of Naver's Korean film reviews. Give `ratings_train.txt` as data.train."""

from ml_collections import ConfigDict

from bert_jax.presets import fine_tuning_config


def get_config(size: str | None = None) -> ConfigDict:
    config = fine_tuning_config("classify", size, "google-bert/bert-base-multilingual-cased")
    config.train.batch_size = 64
    config.train.metric = "accuracy"
    return config
