"""A model's attention dropout is used in training only when it is asked for."""

import json

import pytest

import bert_jax
from bert_jax.presets import load_settings
from bert_jax.training.writers import read_metrics


@pytest.fixture(scope="module")
def train(stock_model, documents, tmp_path_factory):
    _, start = stock_model("BertModel", num_hidden_layers=1, attention_probs_dropout_prob=0.3)
    table = tmp_path_factory.mktemp("data") / "a.jsonl"
    rows = ({"text": text[:60], "label": len(text) % 2} for text in documents[:100])
    table.write_text("\n".join(map(json.dumps, rows)))
    usual = {"init_from": start, "data.train": table, "train.steps": 2, "train.log_every": 1}

    def run(keys, workdir=None, config="classify:plain"):
        workdir = workdir or tmp_path_factory.mktemp("run")
        bert_jax.fit(load_settings(config, usual | {"train.precision": "float32"} | keys), workdir)
        return workdir

    return run


def losses(workdir):
    return [line["loss"] for line in read_metrics(workdir / "metrics.jsonl")]


@pytest.mark.slow
def test_it_is_off_by_default_and_the_saved_model_keeps_its_rate(train, capsys):
    default, asked = train({}), train({"train.attention_dropout": True})
    assert capsys.readouterr().err.count("without attention dropout") == 1
    assert losses(default) == pytest.approx(
        losses(train({"model.attention_probs_dropout_prob": 0}))
    )
    assert losses(asked) == pytest.approx(
        losses(train({"model.attention_probs_dropout_prob": 0.3}))
    )
    assert losses(default) != pytest.approx(losses(asked))
    assert losses(default) == pytest.approx(losses(train({}, config=default / "config.json")))
    assert bert_jax.load(default).config.attention_probs_dropout_prob == 0.3


def test_a_run_begun_before_the_key_existed_resumes_with_it(train):
    old, new = (train({"train.attention_dropout": True}) for _ in range(2))
    config, identity = (
        json.loads((old / name).read_text()) for name in ("config.json", "run.json")
    )
    del config["train"]["attention_dropout"], identity["settings"]["train.attention_dropout"]
    (old / "config.json").write_text(json.dumps(config))
    (old / "run.json").write_text(json.dumps(identity))
    train({"train.steps": 4}, old)
    train({"train.steps": 4, "train.attention_dropout": True}, new)
    assert losses(old) == pytest.approx(losses(new))
