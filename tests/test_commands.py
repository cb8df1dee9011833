"""The verbs beside `train`."""

import json
import subprocess
import sys

import pytest

from bert_jax import train
from bert_jax.__main__ import VERBS
from bert_jax.system.tensorflow import has_tensorflow
from bert_jax.training.writers import read_metrics

needs_tensorflow = pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")


@pytest.mark.parametrize("verb", VERBS)
def test_help_needs_no_heavy_import(verb):
    arguments = [sys.executable, "-X", "importtime", "-m", f"bert_jax.{verb}", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert f"usage: bert-jax {verb}" in result.stdout
    assert "jaxlib" not in result.stderr and "ml_collections" not in result.stderr
    assert f"example:\n  bert-jax {verb} " in result.stdout


def test_help_gives_each_keys_meaning_and_default(capsys):
    with pytest.raises(SystemExit):
        train.main(["--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "train.keep_checkpoints How many of the latest checkpoints are kept. Default: 2." in text


def test_vocab_reads_every_file_by_column_and_never_overwrites(command, tmp_path):
    for name, word in (("a", "사과"), ("b", "바나나")):
        lines = [f"{word} 맛이 정말 좋다 {'또 ' * count}␞{count % 2 + 7}" for count in range(9)]
        (tmp_path / f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
    arguments = "vocab", tmp_path / "*.txt", "--output", tmp_path / "v"
    assert "2 files" in command(*arguments).err
    vocabulary = (tmp_path / "v/vocab.txt").read_text(encoding="utf-8")
    assert (
        "▁사과\n" in vocabulary and "▁바나나\n" in vocabulary and not set("␞78") & set(vocabulary)
    )
    with pytest.raises(SystemExit, match="already exists"):
        command(*arguments)


def test_show_prints_examples_and_text_that_spells_a_special_token_stays_text(
    command, toy_keys, tmp_path
):
    (tmp_path / "a.txt").write_text(
        "\n".join(f"Write [SEP] or [MASK] {n} times" for n in range(50))
    )
    keys = toy_keys | {"data.train": tmp_path / "a.txt"}
    lines = command("prepare", "--config", "pretrain", "--show", 3, keys=keys).out.splitlines()
    assert len(lines) == 3
    for tokens in map(str.split, lines):
        assert tokens[0] == "[CLS]" and tokens.count("[SEP]") == 1 and "[MASK]" not in tokens


@needs_tensorflow
def test_prepared_records_train_as_their_text_does(command, toy_keys, toy_run, tmp_path):
    command("prepare", "--config", "pretrain", "--output", tmp_path / "r", keys=toy_keys)
    keys = toy_keys | {"data.train": tmp_path / "r"}
    arguments = "train", "--config", "pretrain", "--workdir", tmp_path / "run"
    with pytest.raises(SystemExit, match=r"data\.max_length=64 .*already made"):
        command(*arguments, keys=keys | {"data.max_length": 64})
    command(*arguments, keys=keys)
    ours, expected = (
        read_metrics(run / "metrics.jsonl")[-1] for run in (tmp_path / "run", toy_run)
    )
    assert ours["eval"] == pytest.approx(expected["eval"])


@needs_tensorflow
def test_evaluate_repeats_the_runs_held_out_scores(command, toy_run):
    out = command("evaluate", toy_run / "model", toy_run / "records", "--precision", "float32").out
    expected = json.loads((toy_run / "summary.json").read_text())["eval"]
    del expected["unigram_loss"]
    assert json.loads(out) == pytest.approx(expected, rel=1e-5)


def test_evaluate_reads_text_without_tensorflow_or_pytorch(toy_run, corpus_file):
    script = (
        "import sys, bert_jax; print(bert_jax.load(sys.argv[1]).evaluate(sys.argv[2])['loss']);"
        "assert not {'tensorflow', 'torch'} & set(sys.modules)"
    )
    loss = subprocess.check_output([sys.executable, "-c", script, toy_run, corpus_file])
    assert 4 < float(loss) < 8


def test_rows_left_out_of_a_corpus_are_counted_once(command, tmp_path):
    rows = [f"{number},A text that counts to {number}" for number in range(30)]
    (tmp_path / "a.csv").write_text("\n".join(["id,text", *rows, ",", "31,"]))
    messages = command("vocab", tmp_path / "a.csv", "--output", tmp_path / "v").err
    assert messages.count(": 1 empty rows") == messages.count(": 1 rows without text") == 1
