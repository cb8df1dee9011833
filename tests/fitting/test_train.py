"""The `train` command, end to end."""

import dataclasses
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import filelock
import jax
import pytest

import bert_jax
from bert_jax.devices.kinds import Devices
from bert_jax.presets import load_settings
from bert_jax.saved.loading import load_bundle
from bert_jax.saved.workdir import saved_steps
from bert_jax.training.writers import read_metrics


@pytest.fixture
def train(command, toy_keys, tmp_path):
    def run(keys=None, *flags, workdir=tmp_path / "run", config="pretrain"):
        keys = toy_keys | (keys or {})
        return command("train", "--config", config, "--workdir", workdir, *flags, keys=keys)

    return run


@pytest.fixture
def finished(toy_run, tmp_path):
    return shutil.copytree(toy_run, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def losses(workdir):
    return {line["step"]: line["loss"] for line in read_metrics(workdir / "metrics.jsonl")}


def test_a_run_learns_reports_and_leaves_its_files(train, toy_run, tmp_path):
    out, err = train(
        {"train.steps": 1500, "model.hidden_size": 128, "model.intermediate_size": 256}
    )
    summary = json.loads(out)
    assert summary == json.loads((tmp_path / "run/summary.json").read_text())
    barely_trained = json.loads((toy_run / "summary.json").read_text())["eval"]
    assert summary["eval"]["masked_lm_loss"] < barely_trained["masked_lm_loss"] - 0.3
    assert summary["steps"] == 1500 and summary["tokens_per_second"] > 0 and summary["fill"] > 0.97
    for word in ("Device", "float32", "parameters", "documents", "[UNK]", "paired", "holding out"):
        assert word in err
    assert list(losses(tmp_path / "run")) == list(range(5, 1501, 5))
    assert list((tmp_path / "run/tensorboard").glob("events.*"))


@pytest.mark.slow
def test_a_terminated_run_resumes_with_the_losses_of_an_unbroken_one(train, toy_keys, tmp_path):
    keys = {"train.steps": 400, "train.checkpoint_every": 13}
    flags = [f"--config.{key}={value}" for key, value in (toy_keys | keys).items()]
    broken = tmp_path / "broken"
    arguments = ["-m", "bert_jax.train", "--config", "pretrain", "--workdir", broken, *flags]
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not saved_steps(broken / "checkpoints"):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.returncode and not (broken / "summary.json").exists()
    assert load_bundle(broken).params.keys() >= {"encoder", "masked_lm"}

    keys["train.checkpoint_every"] = 1000
    assert "Resuming from step" in train(keys, workdir=broken).err
    train(keys)
    # A GPU adds up gradients in no fixed order.
    tolerance = 0 if jax.default_backend() == "cpu" else 1e-3
    assert losses(broken) == pytest.approx(losses(tmp_path / "run"), rel=0, abs=tolerance)


def test_a_finished_run_is_left_alone_even_through_its_own_config(command, train, finished):
    before = contents(finished)
    assert "is finished" in train().err
    assert (
        "is finished"
        in command("train", "--config", finished / "config.json", "--workdir", finished).err
    )
    assert contents(finished) == before


@pytest.mark.slow
def test_more_steps_and_another_accumulation_continue_a_run(train, finished):
    before = losses(finished)
    assert json.loads(train({"train.steps": 30, "train.accumulation": 2}).out)["steps"] == 30
    assert list(losses(finished).items())[:-2] == list(before.items())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train.learning_rate": 0.5, "vocab.size": 500}, r"learning_rate \(was 0.002.*vocab.size"),
        ({"model.num_hidden_layers": 1}, r"different run.*num_hidden_layers \(was 2, now 1\)"),
        ({"train.steps": 10}, "already trained for 20 steps"),
    ],
)
def test_a_different_run_is_refused_and_overwrites_nothing(train, finished, keys, message):
    before = contents(finished)
    with pytest.raises(SystemExit, match=message):
        train(keys)
    assert contents(finished) == before


def test_changed_data_is_refused(train, documents, tmp_path):
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("\n".join(documents))
    train({"data.train": corpus})
    corpus.write_text("\n".join(documents[1:]))
    with pytest.raises(SystemExit, match=r"the files of data\.train"):
        train({"data.train": corpus, "train.steps": 30})


def test_a_folder_with_someone_elses_files_is_refused(train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/config.json").write_text("{}")
    with pytest.raises(SystemExit, match="not part of a bert-jax run"):
        train()
    assert contents(tmp_path) == {tmp_path / "run/config.json": b"{}"}


def test_two_runs_cannot_share_a_workdir(train, finished):
    with filelock.FileLock(finished / ".lock"), pytest.raises(SystemExit, match="Another run"):
        train({"train.steps": 30})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data.train": "empty.txt"}, "no text in"),
        ({"data.train": "missing.txt"}, "No data files at 'missing.txt'"),
        ({"data.eval": "empty.txt"}, "no text in"),
        ({"data.train": None}, "no training data"),
        ({"train.step": 5}, r"Unknown config key 'train.step'. Did you mean train.steps"),
        ({"train.optimizer": "adamm"}, "Did you mean adam"),
        ({"model.vocab_size": 100}, "tokenizer has 600"),
        ({"model.max_position_embeddings": 16}, "only 16 positions"),
        ({"mesh.fsdp": 7}, "must divide"),
        ({"train.attention": "cudnn"}, "cudnn needs.*bfloat16"),
    ],
)
def test_a_mistake_stops_the_run_before_anything_is_written(
    train, tmp_path, monkeypatch, keys, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").write_text("\n \n")
    with pytest.raises(SystemExit, match=message):
        train(keys)
    assert not (tmp_path / "run").exists()


def test_a_vocabulary_that_does_not_fit_the_corpus_stops_the_run(train, toy_run, tmp_path):
    (tmp_path / "ko.txt").write_text(
        "정말 재미있는 영화였다\n다시 보고 싶지 않다\n", encoding="utf-8"
    )
    with pytest.raises(SystemExit, match="unknown to the tokenizer"):
        train({"data.train": tmp_path / "ko.txt", "tokenizer": toy_run / "model"})


def test_a_larger_vocab_size_is_honoured_and_no_pairs_turn_the_sentence_task_off(
    train, documents, tmp_path
):
    words = [word for word in " ".join(documents).split() if word.isalpha()]
    (tmp_path / "a.txt").write_text(
        "\n".join(" ".join(words[i : i + 7]) for i in range(0, 7000, 7))
    )
    out, err = train({"data.train": tmp_path / "a.txt", "model.vocab_size": 640})
    assert "sentence task is off" in err and "next_sentence_loss" not in json.loads(out)["eval"]
    params = load_bundle(tmp_path / "run").params
    assert len(params["masked_lm"]["bias"]) == 640
    assert (tmp_path / "run/model/model.safetensors").read_bytes().count(b"seq_relationship") == 2


def test_a_dry_run_prints_the_plan_and_writes_nothing(train, tmp_path):
    out, err = train({"train.accumulation": 3}, "--dry-run")
    assert json.loads(out)["model"]["vocab_size"] == 600
    assert "parameters" in err and "empty rows" in err
    assert not (tmp_path / "run").exists()


def test_a_dry_run_plans_for_devices_that_are_not_here(train):
    def memory(name, **keys):
        keys = {f"{'mesh' if key == 'fsdp' else 'train'}.{key}": keys[key] for key in keys}
        keys |= {"model.num_hidden_layers": 24, "model.hidden_size": 1024}
        keys |= {"model.intermediate_size": 4096, "model.num_attention_heads": 16}
        err = train(keys | {"train.precision": "auto"}, "--dry-run", "--devices", name).err
        parameters = int(re.search(r"([\d,]+) parameters", err)[1].replace(",", ""))
        state = float(re.search(r"Memory: .*state ([\d.]+)", err)[1])
        return state / (12 * parameters / 1e9), err  # AdamW keeps three float32 numbers for each

    share, err = memory("v5e-256")
    assert share == pytest.approx(1, abs=0.02) and "256 x v5e, bfloat16" in err
    assert memory("h100-8", fsdp=4)[0] == pytest.approx(1 / 4, abs=0.02)
    assert "passes" in memory("v5e-1", batch_size=2000)[1]
    assert "may not fit" in memory("v5e-1", batch_size=2000, accumulation=1)[1]
    with pytest.raises(SystemExit, match="must divide the 8 devices"):
        memory("h100-8", fsdp=3)


@pytest.mark.slow
def test_the_log_gives_the_share_of_a_known_peak(train, tmp_path, monkeypatch):
    known = dataclasses.replace(Devices.here(), peak_flops=1e10)
    monkeypatch.setattr(Devices, "here", lambda: known)
    err = train({"train.precision": "bfloat16"}).err
    last = read_metrics(tmp_path / "run/metrics.jsonl")[-1]
    weights = 2 * (4 * 32 * 32 + 2 * 32 * 64) + 0.15 * 32 * (32 + 600)
    least = 6 * weights * last["tokens_per_second"] / 1e10  # Attention comes on top.
    assert least < last["share_of_peak"] < 1.25 * least and "% of peak" in err


@pytest.mark.slow
def test_a_trace_holds_the_steps_asked_for_and_changes_nothing(train, toy_run, tmp_path):
    train({"train.profile": 3})
    (path,) = (tmp_path / "run/profile").rglob("*.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(path)).planes
    names = [event.name for plane in planes for line in plane.lines for event in line.events]
    assert sum(name.startswith("$trainer.py") and name.endswith(" step") for name in names) == 3
    assert losses(tmp_path / "run") == pytest.approx(losses(toy_run), abs=1e-5)
    short = train({"train.profile": 3, "train.steps": 4}, workdir=tmp_path / "short")
    assert "No profiler trace" in short.err


def test_a_finished_run_says_so_before_it_loads_anything(toy_run, toy_keys, monkeypatch):
    monkeypatch.delattr("bert_jax.fitting.fit.starting_point")
    summary = json.loads((toy_run / "summary.json").read_text())
    assert bert_jax.fit(load_settings("pretrain", toy_keys), toy_run) == summary


def test_rows_in_memory_train_as_records_do(train, toy_run, tmp_path, monkeypatch):
    monkeypatch.setattr("bert_jax.fitting.sourcing.has_tensorflow", lambda: False)
    train()
    assert not (tmp_path / "run/records").exists()
    assert losses(tmp_path / "run") == pytest.approx(losses(toy_run), abs=1e-5)


@pytest.mark.slow
def test_divergence_stops_the_run_and_a_lower_rate_can_then_start(train, tmp_path):
    with pytest.raises(SystemExit, match="diverged"):
        train({"train.learning_rate": 1e30})
    assert not saved_steps(tmp_path / "run/checkpoints")
    assert json.loads(train().out)["steps"] == 20


def test_a_step_with_nothing_to_learn_is_an_error(train, monkeypatch):
    from bert_jax.fitting import trainer as running

    batches = running.training_batches
    emptied = lambda *arguments: (b.take(slice(0)).padded(b.rows) for b in batches(*arguments))  # noqa: E731
    monkeypatch.setattr(running, "training_batches", emptied)
    with pytest.raises(SystemExit, match="Step 1 has nothing to learn"):
        train()


@pytest.mark.slow
def test_a_failed_background_save_stops_the_run_and_keeps_the_last_checkpoint(
    train, finished, monkeypatch
):
    rename = os.rename

    def full_disk(source, target, **options):
        if "checkpoints" in str(target):
            raise OSError(28, "No space left on device")
        rename(source, target, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", full_disk)
        with pytest.raises(SystemExit, match=r"Saving a checkpoint.*No space left"):
            train({"train.steps": 5000, "train.checkpoint_every": 25})
    assert saved_steps(finished / "checkpoints") == [20] and max(losses(finished)) <= 50
    assert json.loads(train({"train.steps": 30}).out)["steps"] == 30


@pytest.mark.slow
def test_a_checkpoint_restores_on_other_devices(train, toy_keys, finished, tmp_path):
    other = shutil.copytree(finished, tmp_path / "other")
    keys = toy_keys | {"train.steps": 30, "mesh.fsdp": 2}
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    subprocess.run(
        [
            sys.executable,
            "-m",
            "bert_jax.train",
            "--config",
            "pretrain",
            "--workdir",
            other,
            *flags,
        ],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"},
        check=True,
    )
    train({"train.steps": 30})
    assert losses(other) == pytest.approx(losses(finished), abs=1e-4)


def test_running_out_of_memory_names_the_accumulation_to_use(train, monkeypatch):
    def step(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    monkeypatch.setattr("bert_jax.fitting.trainer.Trainer.step", step)
    with pytest.raises(SystemExit, match=r"does not fit.*--config\.train\.accumulation=4"):
        train({"train.accumulation": 2})


def test_rematerialisation_changes_no_loss(train, toy_run, tmp_path):
    train({"train.remat": True})
    assert losses(tmp_path / "run") == pytest.approx(losses(toy_run), abs=1e-5)


@pytest.mark.slow
def test_counting_neighbours_lowers_the_loss_of_a_short_run(train, tmp_path):
    def loss(start):
        keys = {"train.start": start, "train.steps": 200, "model.hidden_size": 128}
        return json.loads(train(keys, workdir=tmp_path / start).out)["eval"]["mask_token_loss"]

    assert loss("counted") < loss("position_aware") - 0.1


@pytest.mark.slow
def test_held_out_masks_do_not_follow_the_training_rate(train, tmp_path):
    def scores(rate):
        keys = {"data.mask_rate": rate, "train.steps": 1, "train.learning_rate": 0}
        return json.loads(train(keys, workdir=tmp_path / str(rate)).out)["eval"]

    assert scores(0.15) == scores(0.4)


@pytest.mark.parametrize(
    ("keys", "dropout"),
    [({}, False), ({"train.steps": 5000}, True), ({"model.hidden_dropout_prob": 0.2}, True)],
)
def test_dropout_is_for_text_that_repeats_or_for_those_who_ask(train, keys, dropout):
    config = json.loads(train(keys, "--dry-run").out)
    assert config["train"]["dropout"] is dropout and config["model"]["hidden_dropout_prob"] > 0


def test_a_run_without_dropout_trains_as_a_model_without_any(train, toy_run, tmp_path):
    train({"model.hidden_dropout_prob": 0, "train.dropout": True})
    assert losses(tmp_path / "run") == losses(toy_run)


@pytest.mark.slow
def test_twelve_layers_learn_at_once_from_the_counted_start(train):
    keys = {"model.num_hidden_layers": 12, "model.hidden_size": 128, "train.steps": 150}
    scores = json.loads(train(keys | {"model.intermediate_size": 512}).out)["eval"]
    assert scores["mask_token_loss"] < scores["unigram_loss"] - 0.3


@pytest.mark.parametrize("step", [None, 20])
def test_a_counted_model_is_saved_with_usual_embeddings_and_the_same_scores(toy_run, step):
    model = bert_jax.load(toy_run, step=step)
    assert 0.02 < model._bundle.params["encoder"]["embeddings"]["tokens"].std() < 0.05
    trained = json.loads((toy_run / "summary.json").read_text())["eval"]["masked_lm_loss"]
    assert model.evaluate(toy_run / "records")["masked_lm_loss"] == pytest.approx(trained, abs=1e-4)
