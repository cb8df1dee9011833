"""A key either has an effect, or is refused before any work."""

import json
import shutil

import pytest

import bert_jax
from bert_jax.catalogue import SIZES, preset_files
from bert_jax.config import Settings, key_types
from bert_jax.fitting.architecture import starting_point
from bert_jax.fitting.fit import dry_run
from bert_jax.fitting.key_checks import check_keys, check_vocabulary_size
from bert_jax.presets import load_settings
from bert_jax.tasks import TASKS


@pytest.mark.parametrize(
    ("preset", "keys", "message"),
    [
        ("classify", {"head.beams": 3}, "head.beams=3 .*`classify` does not use it"),
        ("classify", {"train.metric": "mcc"}, "Unknown train.metric 'mcc'.*macro_f1"),
        ("regress", {"train.class_weights": "balanced"}, "train.class_weights"),
        ("tag", {"head.pooling": "mean"}, "head.pooling"),
        ("span", {"data.keep": "tail"}, "data.keep"),
        ("pretrain", {"data.fold": "1/5", "data.label": "y"}, "data.label=y.*data.fold.*them"),
        ("pretrain", {"train.metric": "f1"}, "train.metric"),
        ("pretrain", {"init_from": "x", "vocab.kind": "char"}, "init_from brings the vocabulary"),
        ("pretrain", {"vocab.min_count": 2}, "vocab.kind=word"),
        ("pretrain", {"init_from": "x", "train.start": "counted"}, "init_from brings the weights"),
        ("pretrain", {"train.attention_dropout": True}, "attention_probs_dropout_prob is 0"),
        ("classify", {"train.freeze": "encoder", "train.layer_decay": 0.9}, "no layer to learn"),
        ("word2vec", {"train.optimizer": "adamw"}, "train.optimizer"),
        ("word2vec", {"train.patience": 2}, "train.patience"),
        ("word2vec", {"model.num_hidden_layers": 3}, "model.num_hidden_layers"),
    ],
)
def test_it_is_refused_before_the_data_is_even_sought(preset, keys, message, tmp_path):
    settings = load_settings(preset, keys | {"data.train": "absent.txt"})
    with pytest.raises(bert_jax.UserError, match=message):
        dry_run(settings)
    with pytest.raises(bert_jax.UserError, match=message):
        bert_jax.fit(settings, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("keys", [{}, {"tokenizer": "x"}])
def test_no_preset_is_refused_for_its_own_values(keys):
    for name in preset_files():
        for size in ("", *(f":{size}" for size in SIZES)):
            check_keys(load_settings(name + size, keys))


def test_a_given_vocabulary_takes_only_its_own_size(toy_run):
    for keys in ({"init_from": toy_run}, {"tokenizer": toy_run / "model"}):
        right, wrong = (load_settings("pretrain", keys | {"vocab.size": n}) for n in (600, 700))
        check_vocabulary_size(right, starting_point(right)[1])
        with pytest.raises(bert_jax.UserError, match=r"vocab\.size=700"):
            dry_run(wrong)


def test_tasks_declare_only_keys_that_exist():
    declared = {key for task in TASKS.values() for key in task.keys if "model." not in key}
    assert declared <= key_types(Settings).keys()


def test_a_metric_that_the_data_rules_out_is_refused(toy_keys):
    keys = {"data.sentence_task": "none", "train.metric": "next_sentence_accuracy"}
    with pytest.raises(bert_jax.UserError, match=r"Unknown train\.metric"):
        dry_run(load_settings("pretrain", toy_keys | keys))


def test_a_run_that_began_with_an_idle_key_goes_on(toy_run, toy_keys, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "run")
    for name, section, key in (("run", "settings", "head.beams"), ("config", "head", "beams")):
        values = json.loads((run / f"{name}.json").read_text())
        values[section][key] = 3
        (run / f"{name}.json").write_text(json.dumps(values))
    summary = json.loads((run / "summary.json").read_text())
    for config in (run / "config.json", load_settings("pretrain", toy_keys | {"head.beams": 3})):
        assert bert_jax.fit(config, run) == summary
    with pytest.raises(bert_jax.UserError, match=r"head\.beams=4"):
        dry_run(load_settings(run / "config.json", {"head.beams": 4}))


@pytest.fixture
def labelled(documents, tmp_path):
    def write(name, texts):
        rows = [json.dumps({"text": text, "label": "ab"[len(text) % 2]}) for text in texts]
        (tmp_path / name).write_text("\n".join(rows))
        return tmp_path / name

    return write


def test_records_take_only_the_keys_that_made_them(
    command, toy_keys, labelled, documents, tmp_path
):
    keys = toy_keys | {"data.train": labelled("a.jsonl", documents[:60]), "data.fold": "1/5"}
    command("prepare", "--config=classify", f"--output={tmp_path}/records", keys=keys)
    keys["data.train"] = tmp_path / "records"
    assert dry_run(load_settings("classify", keys)).data.fold == "1/5"
    for key, value in {"data.fold": "2/5", "data.keep": "tail", "vocab.size": 700}.items():
        with pytest.raises(bert_jax.UserError, match=f"{key}={value} .*already made"):
            dry_run(load_settings("classify", keys | {key: value}))


def test_the_audit_counts_texts_that_splits_share(toy_keys, labelled, documents, capsys):
    test = [*documents[60:70], *documents[:2], f" {documents[2].upper()}"]
    keys = {
        "data.train": labelled("a.jsonl", documents[:60]),
        "data.test": labelled("b.jsonl", test),
    }
    dry_run(load_settings("classify", toy_keys | keys))
    assert "; 3 are in data.train too" in capsys.readouterr().err


def test_it_counts_shared_documents_too(toy_keys, documents, tmp_path, capsys):
    (tmp_path / "eval.txt").write_text("\n".join(["A text of its own.", *documents[:2]]))
    dry_run(load_settings("pretrain", toy_keys | {"data.eval": tmp_path / "eval.txt"}))
    assert "; 2 are in data.train too" in capsys.readouterr().err


def test_an_optimizer_gets_a_rate_of_its_own_unless_one_is_given(toy_keys):
    def rate(**keys):
        keys = {f"train.{key}": value for key, value in keys.items()}
        return dry_run(load_settings("pretrain", toy_keys | keys)).train.learning_rate

    assert rate(optimizer="lamb") >= 5 * rate()
    assert rate(optimizer="lamb", learning_rate=0.001) == 0.001
