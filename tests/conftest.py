import os
import sys
from pathlib import Path
from pydoc_data.topics import topics

import jax
import pytest
from hypothesis import settings

import bert_jax
from bert_jax.__main__ import main
from bert_jax.interop.huggingface import WEIGHT_PATTERNS
from bert_jax.presets import load_settings
from bert_jax.system.hub import local_folder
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


@pytest.fixture(scope="session")
def hub():
    """Gives a hub model's name back, or skips where it cannot be had."""

    def reachable(name):
        if "bert-base" in name and "albert" not in name and not os.environ.get("THOROUGH"):
            pytest.skip("set THOROUGH=1 to download 400 MB and more")
        try:
            local_folder(name, WEIGHT_PATTERNS[0])
        except bert_jax.UserError:
            pytest.skip("the hub is unreachable")
        return name

    return reachable


@pytest.fixture(scope="session")
def stock_model(tokenizer, tmp_path_factory):
    """Saves a small random model of a transformers class, and returns it and its folder."""

    def make(class_name, max_shard_size="1GB", **keys):
        import torch
        import transformers

        kind = getattr(transformers, class_name)
        sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
        sizes |= {"intermediate_size": 48, "max_position_embeddings": 64, "initializer_range": 0.2}
        sizes |= {"embedding_size": 16} if class_name.startswith("Albert") else {}
        torch.manual_seed(0)
        model = kind(kind.config_class(**{"vocab_size": tokenizer.vocab_size} | sizes | keys))
        for parameter in model.parameters():  # Biases and norms start as constants.
            parameter.data += 0.1 * torch.randn_like(parameter)
        folder = tmp_path_factory.mktemp("stock")
        model.save_pretrained(folder, max_shard_size=max_shard_size)
        tokenizer.save(folder)
        return model.eval(), folder

    return make


@pytest.fixture(scope="session")
def run_card():
    """Runs the PyTorch lines of a model's card, and returns their variables."""

    def run(folder):
        code = (folder / "README.md").read_text(encoding="utf-8").split("```python\n")[1]
        variables = {"folder": str(folder)}
        exec(code.split("```")[0].partition("\n")[2], variables)
        return variables

    return run


@pytest.fixture(scope="session")
def kobert_folder(stock_model, shared_data, tmp_path_factory):
    """Random weights in the layout of monologg/kobert, with remote code that must not run."""
    import torch

    model, _ = stock_model(
        "BertModel", vocab_size=8002, pad_token_id=1, max_position_embeddings=128
    )
    folder = tmp_path_factory.mktemp("kobert")
    for path in (shared_data / "kobert").iterdir():
        (folder / path.name).write_bytes(path.read_bytes())
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "tokenization_kobert.py").write_text("raise SystemExit('remote code ran')")
    (folder / "tokenizer_config.json").write_text(
        '{"do_lower_case": false, "tokenizer_class": "BertTokenizer", '
        '"auto_map": {"AutoTokenizer": ["tokenization_kobert.KoBertTokenizer", null]}}'
    )
    return folder
