from functools import cache

import pytest

from bert_jax.errors import UserError
from bert_jax.system.hub import local_folder
from bert_jax.text.importers import TOKENIZER_PATTERNS, load_tokenizer
from bert_jax.text.learn import KINDS, learn_tokenizer


@pytest.fixture(scope="session")
def real_lines(shared_data):
    """10,000 lines, interleaved: Korean reviews and prose, English comments and Wikipedia."""

    def read(name, column=0):
        rows = (shared_data / name).read_text(encoding="utf-8").split("\n")[1:]
        return [row.split("\t")[column] for row in rows if row][:2500]

    sources = [
        read("nsmc/ratings_test.txt", column=1),
        read("ud_korean_kaist/kaist_train_detok.txt"),
        read("goemotions/dev.tsv"),
        read("wikitext2/wiki.valid.raw"),
    ]
    return [line for lines in zip(*sources, strict=True) for line in lines]


@pytest.fixture(scope="session")
def learned(real_lines):
    """Gives the tokenizer of a kind, learned from the first 2,000 lines."""
    return cache(lambda kind: learn_tokenizer(real_lines[:2000], 4000, kind))


@pytest.fixture(scope="session")
def hub_folder():
    """Gives the folder of a hub model's tokenizer files, or skips the test."""

    @cache
    def download(name):
        try:
            return local_folder(name, TOKENIZER_PATTERNS)
        except UserError as error:
            pytest.skip(str(error))

    return download


@pytest.fixture(scope="session", params=[*KINDS, "kobert", "bert", "albert"])
def tokenizer(request, learned, shared_data, hub_folder):
    """Every kind of tokenizer in turn."""
    if request.param in KINDS:
        return learned(request.param)
    if request.param == "albert":
        return load_tokenizer(hub_folder("albert/albert-base-v2"))
    files = {"kobert": "kobert", "bert": "bert_tfrecord/vocab.txt"}
    return load_tokenizer(shared_data / files[request.param])
