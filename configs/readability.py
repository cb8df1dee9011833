"""How hard a passage is to read, as in CommonLit's data: regression on ALBERT's last 4 layers."""

from ml_collections import ConfigDict

from bert_jax.presets import fine_tuning_config


def get_config(size: str | None = None) -> ConfigDict:
    config = fine_tuning_config("regress", size, "albert/albert-base-v2")
    config.head.pooling = "mean"
    config.head.layers = 4
    config.head.dropout = 0.0  # Dropout shifts a regression's scale between training and use.
    config.train.batch_size = 16
    return config
