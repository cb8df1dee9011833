"""Korean word spacing on KoBERT. Give data.train, data.eval and data.test."""

from ml_collections import ConfigDict

from bert_jax.presets import fine_tuning_config


def get_config(size: str | None = None) -> ConfigDict:
    config = fine_tuning_config("spacing", size, "monologg/kobert")
    config.data.max_length = 128
    config.train.batch_size = 128
    config.train.learning_rate = 2e-5
    return config
