import json
import random

import pytest

import bert_jax
from bert_jax.presets import load_settings

FILLER = ["the", "a", "of", "value", "is", "name", "in", "to", "and", "it"]


@pytest.fixture(scope="session")
def sentences():
    """Random words around each given phrase."""
    chance = random.Random(0)

    def make(*phrases, words=4):
        parts = [*phrases, *chance.choices(FILLER, k=chance.randint(1, words) + 3)]
        chance.shuffle(parts)
        return " ".join(parts)

    return make


@pytest.fixture(scope="session")
def fine_tune(stock_model, tmp_path_factory):
    """Trains a toy model on a file's content, and returns its workdir and summary."""
    _, start = stock_model("BertModel", num_hidden_layers=2, initializer_range=0.05)

    def train(task, content, **keys):
        folder = tmp_path_factory.mktemp(task)
        (folder / "data").write_text(
            content if isinstance(content, str) else json.dumps(content), encoding="utf-8"
        )
        defaults = {"init_from": start, "data.train": folder / "data", "train.steps": 200}
        defaults |= {
            "train.learning_rate": 0.005,
            "train.eval_every": 100,
            "train.precision": "float32",
        }
        keys = defaults | {key.replace("__", "."): value for key, value in keys.items()}
        return folder / "run", bert_jax.fit(load_settings(task, keys), folder / "run")

    train.start = start
    return train


@pytest.fixture(scope="session")
def run_card_on():
    """Runs a card's lines with their sample texts replaced, and returns their variables."""

    def run(folder, texts):
        card = (folder / "README.md").read_text(encoding="utf-8")
        code = card.split("```python\n")[1].split("\n```")[0].partition("\n")[2]
        for sample, text in texts.items():
            code = code.replace(f'"{sample}"', repr(text))
        variables = {"folder": str(folder)}
        exec(code, variables)
        return variables

    return run
