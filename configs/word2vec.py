"""Static word vectors, with gensim's defaults but for skip-gram. A size sets only their width."""

from ml_collections import ConfigDict

from bert_jax.presets import base_config


def get_config(size: str | None = None) -> ConfigDict:
    config = base_config("word2vec", size)
    config.vocab.kind = "word"
    config.vocab.size = 3_000_000
    config.train.warmup = 0
    return config
