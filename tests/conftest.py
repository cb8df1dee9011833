import os
import sys
from pathlib import Path
from pydoc_data.topics import topics

import jax
import pytest
from hypothesis import settings

import bert_jax
from bert_jax.__main__ import main
from bert_jax.presets import load_settings
from bert_jax.text.learn import learn_tokenizer

# Several test processes may share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_compilation_cache(tmp_path_factory):
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache = str(tmp_path_factory.mktemp("compiled"))
    jax.config.update("jax_compilation_cache_dir", cache)


@pytest.fixture(scope="session")
def documents():
    """Paragraphs of English prose that ship with Python."""
    paragraphs = (" ".join(part.split()) for text in topics.values() for part in text.split("\n\n"))
    return list(dict.fromkeys(text for text in paragraphs if text.count(" ") > 8))[:600]


@pytest.fixture(scope="session")
def corpus_file(documents, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    path.write_text("\n".join(documents), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def tokenizer(documents):
    return learn_tokenizer(documents, 600)


@pytest.fixture(scope="session")
def toy_keys(corpus_file):
    """Config keys for a run that takes seconds."""
    return {
        "data.train": corpus_file,
        "data.max_length": 32,
        "vocab.size": 600,
        "model.num_hidden_layers": 2,
        "model.hidden_size": 32,
        "model.num_attention_heads": 2,
        "model.intermediate_size": 64,
        "train.batch_size": 16,
        "train.steps": 20,
        "train.log_every": 5,
        "train.precision": "float32",
    }


@pytest.fixture(scope="session")
def toy_run(toy_keys, tmp_path_factory):
    """The workdir of a finished pretraining run."""
    workdir = tmp_path_factory.mktemp("toy") / "run"
    bert_jax.fit(load_settings("pretrain", toy_keys), workdir)
    return workdir


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `bert-jax ...` in this process, and returns its stdout and stderr."""

    def run(*arguments, keys=None):
        flags = [f"--config.{key}={value}" for key, value in (keys or {}).items()]
        monkeypatch.setattr(sys, "argv", ["bert-jax", *map(str, arguments), *flags])
        capsys.readouterr()
        main()
        return capsys.readouterr()

    return run
