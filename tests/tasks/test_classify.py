import csv
import json
import random

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from sklearn import metrics

import bert_jax
from bert_jax import UserError
from bert_jax.devices import hardware
from bert_jax.system.tensorflow import has_tensorflow
from bert_jax.training.writers import read_metrics

CUES = {"loop": "for", "definition": "class", "null": "return"}


@pytest.fixture(scope="module")
def table(sentences):
    rows = [
        f"{number},{sentences(cue)},{label}"
        for number, (label, cue) in enumerate([*CUES.items()] * 150)
    ]
    return "\n".join(["id,text,label", *rows])


@pytest.fixture(scope="module")
def trained(fine_tune, table):
    return fine_tune("classify", table)


def weights(folder):
    return safetensors.numpy.load_file(folder / "model.safetensors")


@pytest.mark.slow
def test_it_learns_and_transformers_gives_our_probabilities_and_names(trained, run_card):
    workdir, summary = trained
    assert summary["eval"]["accuracy"] > 0.95 and summary["eval"]["examples"] == pytest.approx(
        45, abs=3
    )
    ours = bert_jax.load(workdir, "float32").predict(["Some text.", "", "a class"])
    theirs = {
        item["label"]: item["score"] for item in np.ravel(run_card(workdir / "model")["result"])
    }
    assert ours[0]["probabilities"] == pytest.approx(theirs, abs=1e-5) and set(theirs) == set(CUES)
    assert ours[2]["label"] == "definition"


@pytest.mark.parametrize("rows", [1, 7])
def test_metrics_equal_scikit_learn_on_the_predictions_at_any_batch_size(
    trained, sentences, tmp_path, monkeypatch, rows
):
    monkeypatch.setattr(hardware, "inference_rows", lambda length: rows)
    texts = [sentences(*list(CUES.values())[: number % 4]) for number in range(101)]
    true = [list(CUES)[number % 3] for number in range(101)]
    (tmp_path / "a.tsv").write_text(
        "label\ttext\n" + "\n".join(map("\t".join, zip(true, texts, strict=True)))
    )
    model = bert_jax.load(trained[0], "float32")
    scores, predictions = model.evaluate(tmp_path / "a.tsv"), model.predict(texts)
    chances = [[item["probabilities"][label] for label in sorted(CUES)] for item in predictions]
    assert scores["examples"] == 101
    assert scores["macro_f1"] == pytest.approx(
        metrics.f1_score(true, [item["label"] for item in predictions], average="macro")
    )
    assert scores["auc"] == pytest.approx(
        metrics.roc_auc_score(true, chances, multi_class="ovr"), abs=2e-3
    )
    assert scores["loss"] == pytest.approx(metrics.log_loss(true, chances), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("pooling", "layers"), [("mean", 1), ("max", 2), ("cls", 2)])
def test_the_cards_lines_reproduce_a_head_without_a_stock_class(
    fine_tune, table, run_card, pooling, layers
):
    workdir, summary = fine_tune("classify", table, head__pooling=pooling, head__layers=layers)
    assert summary["eval"]["accuracy"] > 0.95
    _, report = transformers.AutoModel.from_pretrained(workdir / "model", output_loading_info=True)
    assert not any(report.values())
    ours = bert_jax.load(workdir, "float32").predict("Some text.")["probabilities"]
    theirs = run_card(workdir / "model")["logits"].softmax(-1)[0].tolist()
    assert list(ours.values()) == pytest.approx(theirs, abs=1e-5)


@pytest.mark.slow
def test_several_labels_at_once(fine_tune, sentences, run_card):
    sets = [
        [label for place, label in enumerate(CUES) if number >> place & 1] for number in range(400)
    ]
    rows = [f"{sentences(*map(CUES.get, found))}\t{';'.join(found)}" for found in sets]
    content = "\n".join(["text\tlabels", *rows])
    workdir, summary = fine_tune("classify", content, train__steps=400, data__no_label="none")
    assert summary["eval"]["macro_f1"] > 0.9
    found, other = bert_jax.load(workdir, "float32").predict(["a class of the for", "Some text."])
    assert set(found["labels"]) == {"loop", "definition"}
    theirs = {
        item["label"]: item["score"] for item in np.ravel(run_card(workdir / "model")["result"])
    }
    assert other["probabilities"] == pytest.approx(theirs, abs=1e-5)


def test_a_short_run_at_the_default_rate_predicts_some_of_many_labels(fine_tune, hub):
    topics = [
        "apple",
        "bridge",
        "cloud",
        "desk",
        "engine",
        "forest",
        "guitar",
        "harbor",
        "island",
        "jacket",
        "kettle",
        "lamp",
    ]
    chance = random.Random(0)
    sets = [chance.sample(topics, chance.randint(1, 2)) for _ in range(250)]
    rows = [{"text": f"{' and '.join(x)} number {n}", "labels": x} for n, x in enumerate(sets)]
    start = hub("google/bert_uncased_L-2_H-128_A-2")
    _, summary = fine_tune(
        "classify", rows, init_from=start, train__learning_rate=None, train__steps=None
    )
    assert summary["eval"]["micro_f1"] > 0.9


def test_pairs_from_json_and_tuples(fine_tune, sentences):
    rows = [
        {"premise": sentences(a), "hypothesis": sentences(b), "label": label}
        for a, b, label in [("for", "class", 0), ("class", "for", 1)] * 200
    ]
    workdir, summary = fine_tune("classify", rows, train__steps=500)
    assert summary["eval"]["f1"] > 0.9
    model, pair = bert_jax.load(workdir, "float32"), ("the class is a name", "for it")
    inputs = transformers.AutoTokenizer.from_pretrained(workdir / "model")(
        *pair, return_tensors="pt"
    )
    with torch.no_grad():
        logits = transformers.AutoModelForSequenceClassification.from_pretrained(workdir / "model")(
            **inputs
        ).logits
    assert model.predict([pair])[0]["probabilities"]["1"] == pytest.approx(
        logits.softmax(-1)[0, 1].item(), abs=1e-5
    )
    with pytest.raises(UserError, match="trained on pairs"):
        model.predict("one text")


def test_predict_keeps_columns_and_writes_a_table_whose_text_stays_text(trained, command, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n=1+2,a class of it\n007,\n-5,the value is for it\n")
    command(
        "predict", trained[0], tmp_path / "a.csv", "--keep", "id", "--output", tmp_path / "out.csv"
    )
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == ["'=1+2", "007", "-5"]
    assert (rows[0]["label"], rows[2]["label"]) == ("definition", "loop")
    assert float(rows[2]["probabilities.loop"]) > 0.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "text,label\na b c,loop\nd e f,other\n",
            r"a\.csv, line 3: the label 'other' is not one of.*Correct",
        ),
        ("text,label\na b c,loop\nd e f,loop,extra\n", r"a\.csv, line 3: 3 cells.*quote"),
        ("id,text\n1,a b c\n2,d e f\n", r"a\.csv.*label"),
    ],
)
def test_a_fault_in_held_out_data_is_located_before_training(
    fine_tune, table, tmp_path, content, message
):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        fine_tune("classify", table, data__test=tmp_path / "a.csv", train__steps=10**6)


def test_without_a_model_or_a_size_it_suggests_models(fine_tune, table):
    with pytest.raises(UserError, match=r"init_from.*MiniLM.*classify:tiny"):
        fine_tune("classify", table, init_from=None)
    assert (
        fine_tune("classify:tiny", table, init_from=None, train__learning_rate=None)[1]["eval"][
            "accuracy"
        ]
        > 0.95
    )


@pytest.mark.slow
def test_the_best_parameters_are_saved_after_stopping_early_and_after_resuming(
    fine_tune, table, tmp_path, command
):
    # The better it learns the training labels, the worse it does on these.
    (tmp_path / "a.csv").write_text(table.replace(",loop", ",null"))
    keys = {
        "data.eval": tmp_path / "a.csv",
        "data.test": tmp_path / "a.csv",
        "train.metric": "loss",
    }
    workdir, summary = fine_tune("classify", table, **keys, train__eval_every=10, train__patience=3)
    scores = {
        line["step"]: line["eval"]["loss"] for line in read_metrics(workdir / "metrics.jsonl")
    }
    assert summary["best_step"] == min(scores, key=scores.get) == summary["steps"] - 30 < 100

    command(
        "train",
        "--config",
        workdir / "config.json",
        "--workdir",
        workdir,
        keys={"train.patience": None, "train.steps": 150},
    )
    resumed = json.loads((workdir / "summary.json").read_text())
    assert (resumed["steps"], resumed["best_step"]) == (150, summary["best_step"])
    saved = bert_jax.load(workdir).evaluate(tmp_path / "a.csv")["loss"]
    assert saved == pytest.approx(min(scores.values()), abs=1e-5) == resumed["test"]["loss"]


@pytest.mark.slow
def test_frozen_layers_stay_and_lower_layers_learn_more_slowly(fine_tune, table):
    def changes(**keys):
        workdir, _ = fine_tune(
            "classify:plain", table, train__steps=1, train__weight_decay=0, **keys
        )
        before, after = weights(fine_tune.start), weights(workdir / "model")
        names = [
            "embeddings.LayerNorm.bias",
            *(f"encoder.layer.{n}.output.dense.bias" for n in (0, 1)),
            "pooler.dense.bias",
        ]
        return [np.abs(after[f"bert.{name}"] - before[name]).max() / 0.005 for name in names]

    # Adam's first step moves a parameter by exactly its learning rate.
    assert changes(train__freeze=1) == pytest.approx([0, 0, 1, 1], abs=1e-3)
    assert changes(train__layer_decay=0.5) == pytest.approx([0.125, 0.25, 0.5, 1], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("asked", "share"), [(None, 0.1), ("balanced", 0.5), ("rare:3", 0.25)])
def test_class_weights_move_the_prior(fine_tune, asked, share, tmp_path):
    content = "text,label\n" + "the same text,common\n" * 90 + "the same text,rare\n" * 10
    (tmp_path / "a.csv").write_text(content)
    keys = {"data.eval": tmp_path / "a.csv", "train.eval_every": 1000, "train.batch_size": 100}
    workdir, _ = fine_tune("classify", content, train__class_weights=asked, **keys)
    assert bert_jax.load(workdir).predict("the same text")["probabilities"][
        "rare"
    ] == pytest.approx(share, abs=0.03)


@pytest.mark.slow
def test_a_fine_tuned_head_still_knows_its_labels_in_other_places(trained, fine_tune, table):
    keys = {"init_from": trained[0], "train.steps": 1, "train.learning_rate": 0}
    keys |= {"data.label_names": "added,null,loop,definition"}
    assert fine_tune("classify", table, **keys)[1]["eval"]["accuracy"] > 0.95


@pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")
def test_prepared_records_train_as_rows_in_memory_do(trained, fine_tune, command, tmp_path):
    command("prepare", "--config", trained[0] / "config.json", "--output", tmp_path / "r")
    summary = fine_tune("classify", "", data__train=tmp_path / "r")[1]
    assert summary["eval"] == trained[1]["eval"]


@pytest.mark.parametrize(("layers", "parameters"), [(1, 11_684_353), (4, 11_686_657)])
def test_the_size_of_pooled_heads_on_albert(hub, command, sentences, tmp_path, layers, parameters):
    hub("albert/albert-base-v2")
    (tmp_path / "a.csv").write_text(
        "excerpt,target\n" + "".join(f"{sentences()},{n / 7}\n" for n in range(40))
    )
    keys = {"data.train": tmp_path / "a.csv", "head.layers": layers}
    assert (
        f"{parameters:,} parameters"
        in command("train", "--config", "readability", "--dry-run", keys=keys).err
    )


@pytest.mark.slow
def test_the_worst_mistakes_are_the_mislabelled_rows_and_stay_out_of_the_model(
    fine_tune, sentences, tmp_path
):
    rows = [f"{sentences(word)},{word}" for word in ("list", "class") * 200]
    (tmp_path / "eval.csv").write_text("\n".join(["text,label", *rows[:20], "it is a list,class"]))
    content = "\n".join(["text,label", *rows])
    workdir, summary = fine_tune("classify", content, data__eval=tmp_path / "eval.csv")
    found = json.loads((workdir / "mistakes.json").read_text())
    (mistake,) = found["mistakes"]
    assert found["step"] == summary["best_step"] and mistake["where"].endswith("eval.csv, line 22")
    assert (mistake["text"], mistake["expected"], mistake["predicted"]) == (
        "it is a list",
        "class",
        "list",
    )
    assert not any(b"it is a list" in path.read_bytes() for path in workdir.glob("model/*"))
