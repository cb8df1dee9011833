"""The default fine-tune: a fitted head, a trial run, calibration, baselines and sweeps."""

import json
import random
import shutil

import numpy as np
import pytest
import torch
import transformers

import bert_jax
from bert_jax.fitting.dataset import Preparation
from bert_jax.fitting.fit import dry_run
from bert_jax.presets import load_settings
from bert_jax.saved.loading import load_bundle

CUES = {"loop": "for for", "definition": "class class", "null": "return return"}
FILLER = ["the", "a", "of", "value", "is", "name", "in", "to", "and", "it"]
TEXTS = ["class class of it", "a name to return for the value and the class in it"]


def write(path, count, seed=0, flipped=()):
    chance, rows = random.Random(seed), []
    for number in range(count):
        label, other = list(CUES)[number % 3], list(CUES)[number % 3 - 1]
        text = " ".join([CUES[label], *chance.choices(FILLER, k=6)])
        rows.append({"text": text, "label": other if number in flipped else label})
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture(scope="module")
def keys(stock_model, tmp_path_factory):
    _, start = stock_model("BertModel", num_hidden_layers=2, initializer_range=0.05)
    train = write(tmp_path_factory.mktemp("quick") / "train.jsonl", 150, flipped=[40])
    return {"init_from": start, "data.train": train, "train.precision": "float32"}


@pytest.fixture(scope="module")
def run(keys, tmp_path_factory):
    """Its workdir, settings and summary. Two steps leave the head as it was fitted."""
    folder = tmp_path_factory.mktemp("run")
    more = {"data.test": write(folder / "test.jsonl", 90, seed=1), "train.steps": 2}
    settings = load_settings("classify", keys | more)
    return folder / "run", settings, bert_jax.fit(settings, folder / "run")


def chances(model, texts):
    return np.array([list(x["probabilities"].values()) for x in model.predict(texts)])


def test_the_head_is_fitted_before_any_step_and_stands_beside_baselines(run):
    held_out, test = run[2]["eval"], run[2]["test"]
    assert test["accuracy"] > 0.9 and held_out["baselines"]["linear_head"]["accuracy"] > 0.9
    assert test["confidence"] == pytest.approx(test["accuracy"], abs=0.1)
    assert test["baselines"]["trivial"]["accuracy"] == pytest.approx(1 / 3)
    assert test["baselines"]["tf_idf"]["accuracy"] == 1
    assert test["intervals"]["accuracy"]["low"] < test["accuracy"]


def test_few_rows_are_all_trained_on_and_choose_no_step(run):
    summary = run[2]
    assert summary["data"]["train"]["inputs"] == 150 and "best_step" not in summary
    assert summary["eval"]["examples"] == summary["data"]["train"]["held_out"] == 50


def test_transformers_computes_the_mean_in_padded_batches(run):
    folder = run[0] / "model"
    model = bert_jax.load(folder, "float32")
    assert (model.config.num_hidden_layers, model.head.pooling) == (2, "mean")
    theirs = transformers.pipeline("text-classification", str(folder), top_k=None)
    found = [{x["label"]: x["score"] for x in row} for row in theirs(TEXTS, batch_size=2)]
    for ours, expected in zip(model.predict(TEXTS), found, strict=True):
        assert ours["probabilities"] == pytest.approx(expected, abs=1e-4)
    assert model.evaluate(run[1].data.test)["loss"] == pytest.approx(
        run[2]["test"]["loss"], abs=1e-4
    )


def test_a_pooling_layer_that_transformers_has_trained_becomes_an_ordinary_one(run, tmp_path):
    folder = shutil.copytree(run[0] / "model", tmp_path / "model")
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    theirs.save_pretrained(folder)
    assert load_bundle(folder).config.num_hidden_layers == 2
    theirs.bert.encoder.layer[-1].attention.self.value.weight.data += 0.05 * torch.randn(32, 32)
    theirs.save_pretrained(folder)
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS[1], return_tensors="pt")
    expected = theirs(**inputs).logits.softmax(-1).detach()
    np.testing.assert_allclose(
        chances(bert_jax.load(folder, "float32"), TEXTS[1:]), expected, atol=1e-4
    )


@pytest.mark.slow
def test_the_trial_never_sees_its_held_out_rows(keys, tmp_path):
    """Random labels can be memorised, but not foreseen."""
    chance = random.Random(0)
    rows = [{"text": " ".join(chance.sample(FILLER, 8)), "label": "ab"[n % 2]} for n in range(90)]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    more = {
        "data.train": path,
        "train.steps": 400,
        "train.learning_rate": 0.003,
        "train.dropout": False,
    }
    summary = bert_jax.fit(load_settings("classify", keys | more), tmp_path / "run")
    assert summary["eval"]["accuracy"] < 0.75 and summary["eval"]["confidence"] < 0.8
    assert bert_jax.load(tmp_path / "run").evaluate(path)["accuracy"] > 0.95


@pytest.mark.slow
def test_steps_that_do_harm_lose_to_the_start_even_after_resuming(keys, tmp_path):
    more = {"data.eval": write(tmp_path / "eval.jsonl", 60, seed=2), "train.learning_rate": 1.0}
    for steps in (2, 4):
        settings = load_settings("classify", keys | more | {"train.steps": steps})
        summary = bert_jax.fit(settings, tmp_path / "run")
        assert (summary["steps"], summary["best_step"]) == (steps, 0)
    scores = bert_jax.load(tmp_path / "run", "float32").evaluate(more["data.eval"])
    assert scores["accuracy"] > 0.9
    assert scores["loss"] == pytest.approx(summary["eval"]["loss"], abs=1e-4)


@pytest.mark.slow
def test_thresholds_are_saved_and_used(keys, tmp_path):
    rows = [json.loads(line) for line in keys["data.train"].read_text().splitlines()]
    for number, row in enumerate(rows):
        row["label"] = [row["label"], *(["noise"] if number % 5 < 2 else [])]
    for name, part in (("train", rows[:100]), ("eval", rows[100:])):
        keys = keys | {f"data.{name}": tmp_path / f"{name}.jsonl"}
        keys[f"data.{name}"].write_text("\n".join(map(json.dumps, part)))
    summary = bert_jax.fit(load_settings("classify", keys | {"train.steps": 2}), tmp_path / "run")
    model = bert_jax.load(tmp_path / "run", "float32")
    assert model.evaluate(keys["data.eval"])["macro_f1"] == pytest.approx(
        summary["eval"]["macro_f1"]
    )
    fitted = [scores["threshold"] for scores in summary["eval"]["per_class"].values()]
    assert list(model.head.thresholds) == fitted and min(fitted) < 0.45

    config = json.loads((path := tmp_path / "run/model/config.json").read_text())
    config["bert_jax"]["thresholds"] = [0, 1, 0, 1]
    path.write_text(json.dumps(config))
    assert bert_jax.load(path.parent).predict("for for it")["labels"] == ["definition", "noise"]


def test_a_rate_that_the_user_sets_gets_the_usual_run(keys, stock_model):
    keys = keys | {"init_from": stock_model("BertModel", num_hidden_layers=6)[1]}
    quick = dry_run(load_settings("classify", keys)).train
    own = dry_run(load_settings("classify", keys | {"train.learning_rate": 2e-5})).train
    plain = dry_run(load_settings("classify:plain", keys)).train
    assert (quick.freeze, quick.epochs, quick.dropout) == ("2", 4, False)
    for train in (own, plain):
        assert (train.freeze, train.epochs, train.dropout, train.layer_decay) == (None, 20, True, 1)


@pytest.mark.slow
def test_a_sweep_shares_rows_resumes_and_finds_the_wrong_label(
    keys, command, tmp_path, monkeypatch
):
    made, make = [], Preparation.__init__
    monkeypatch.setattr(Preparation, "__init__", lambda *given: made.append(make(*given)))
    arguments = "sweep", "--config", "classify", "--folds=2", "--seeds=0,1", "--workdir", tmp_path
    first, again = (command(*arguments, keys=keys | {"train.steps": 2}) for _ in range(2))
    assert len(made) == 2 and first.out == again.out and again.err.count("is finished") == 4
    result = json.loads(first.out)
    scores = [
        json.loads(path.read_text())["eval"]["macro_f1"] for path in tmp_path.glob("*/summary.json")
    ]
    (group,) = result["groups"]
    assert group["eval"]["mean"] == pytest.approx(np.mean(scores))
    assert group["eval"]["deviation"] == pytest.approx(np.std(scores, ddof=1))
    assert result["doubted"][0]["where"].endswith("line 41")


@pytest.mark.parametrize(
    ("flag", "message"), [("--folds=1", "from 2"), ("--rates=1e-4,fast", "'fast'")]
)
def test_a_bad_sweep_is_refused_before_any_run(keys, command, tmp_path, flag, message):
    with pytest.raises(SystemExit, match=message):
        command("sweep", "--config", "classify", flag, "--workdir", tmp_path / "s", keys=keys)
    assert not (tmp_path / "s").exists()
