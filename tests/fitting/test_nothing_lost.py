"""Nothing that a user made or waited for is overwritten, and changed inputs are noticed."""

import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import bert_jax
from bert_jax.cli.output import write_predictions, write_vectors
from bert_jax.config import DataSettings
from bert_jax.presets import load_settings
from bert_jax.rows import hashes
from bert_jax.rows.workers import Jobs
from bert_jax.system.writing import whole_folder
from bert_jax.text.learn import learn_tokenizer


def test_training_on_keeps_the_model_and_what_the_user_put_there(
    toy_run, toy_keys, tmp_path, monkeypatch
):
    run, synced, fsync = shutil.copytree(toy_run, tmp_path / "run"), set(), os.fsync
    (run / "model/.git").mkdir()
    for name in (".git/HEAD", "notes.txt", "README.md"):
        (run / "model" / name).write_text("mine")
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino) or fsync(file))
    bert_jax.fit(load_settings("pretrain", toy_keys | {"train.steps": 22}), run)

    for name in ("model/.git/HEAD", "model/notes.txt", "replaced/step-20/README.md"):
        assert (run / name).read_text() == "mine"
    earlier = bert_jax.load(run / "replaced/step-20").embed("a text")
    np.testing.assert_array_equal(earlier, bert_jax.load(toy_run).embed("a text"))
    assert '"steps": 22' in (run / "model/config.json").read_text()
    saved = [run / "model/model.safetensors", run / "checkpoints/22/progress/metadata"]
    saved += run.glob("checkpoints/22/params/**/d/*")
    assert {path.stat().st_ino for path in saved} <= synced


@pytest.mark.parametrize(
    ("write", "name", "item"),
    [(write_predictions, "out.jsonl", "result"), (write_vectors, "out.npy", np.ones((1, 2)))],
)
def test_a_file_that_appears_at_the_output_stays_and_so_do_the_results(tmp_path, write, name, item):
    def results():
        (tmp_path / name).write_text("mine")
        yield item

    with pytest.raises(bert_jax.UserError, match=r"is kept\. The result is in .*out-2"):
        write(results(), tmp_path / name)
    write([item], tmp_path / "expected")
    assert (tmp_path / name).read_text() == "mine"
    assert next(tmp_path.glob("out-2.*")).read_bytes() == (tmp_path / "expected").read_bytes()


def test_so_does_a_folder(tmp_path):
    with pytest.raises(bert_jax.UserError, match="out-2"), whole_folder(tmp_path / "out") as draft:
        for folder, text in ((draft, "ours"), (tmp_path / "out", "mine")):
            folder.mkdir(exist_ok=True)
            (folder / "a").write_text(text)
    assert [(tmp_path / name).read_text() for name in ("out/a", "out-2/a")] == ["mine", "ours"]


@pytest.fixture(scope="module")
def fine_tuned(stock_model, tmp_path_factory):
    """A run on a few distinct tokens: its settings and workdir."""
    folder = tmp_path_factory.mktemp("few")
    rows = (
        json.dumps({"text": "the " * n + word, "label": word}) for n in range(9) for word in "ab"
    )
    (folder / "a.jsonl").write_text("\n".join(rows))
    keys = {"init_from": stock_model("BertModel")[1], "data.train": folder / "a.jsonl"}
    keys |= {"train.steps": 3, "train.weight_decay": 1, "train.learning_rate": 0.01}
    bert_jax.fit(settings := load_settings("classify", keys), folder / "run")
    return settings, folder / "run"


def test_only_the_vectors_of_tokens_in_the_data_change(fine_tuned, tokenizer):
    from safetensors.numpy import load_file

    settings, run = fine_tuned
    name = "embeddings.word_embeddings.weight"
    before = load_file(f"{settings.init_from}/model.safetensors")[name]
    after = load_file(run / "model/model.safetensors")[f"bert.{name}"]
    used = {*tokenizer.encode_ids(["the a b"])[0], tokenizer.cls_id, tokenizer.sep_id}
    assert {*np.flatnonzero((before != after).any(1))} == used


def test_a_run_is_not_finished_once_its_start_is_another_model(fine_tuned, stock_model):
    settings, run = fine_tuned
    assert bert_jax.fit(settings, run)["steps"] == 3
    other = stock_model("BertModel", initializer_range=0.3)[1]
    shutil.copy(other / "model.safetensors", settings.init_from)
    with pytest.raises(bert_jax.UserError, match="differs in the files of init_from"):
        bert_jax.fit(settings, run)


def test_data_is_read_again_only_if_written_and_then_all_of_it_counts(tmp_path, monkeypatch):
    (path := tmp_path / "a.txt").write_bytes(b"a" * 3_000_000)
    data, times = DataSettings(train=str(path)), (0, 0)
    os.utime(path, times)
    first = hashes.input_hashes(data, {})
    with monkeypatch.context() as patch:
        patch.delattr(Path, "open")
        assert hashes.input_hashes(data, first) == first

    def content_after(middle):
        (draft := tmp_path / "draft").write_bytes(b"a" * 1_500_000 + middle + b"a" * 1_499_999)
        os.utime(draft.replace(path), times)
        return hashes.input_hashes(data, first)["data.train"]["content"]

    assert content_after(b"b") != content_after(b"a") == first["data.train"]["content"]


def test_a_document_that_moves_to_another_class_is_a_change(tmp_path):
    for name in ("a/1", "a/2", "b/3"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name[-1])
    before = hashes.input_hashes(data := DataSettings(train=str(tmp_path)), {})["data.train"]
    (tmp_path / "a/2").rename(tmp_path / "b/2")
    assert hashes.input_hashes(data, {})["data.train"]["content"] != before["content"]


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core takes no workers")
def test_a_worker_that_dies_while_it_sends_a_result_is_an_error():
    def job():
        from multiprocessing.connection import Connection

        def send_half(connection, data):
            os.write(connection.fileno(), bytes(data[: len(data) // 2]))
            os.kill(os.getpid(), signal.SIGKILL)

        def send(connection, data, usual=Connection._send):
            # A pipe takes up to PIPE_BUF bytes whole or not at all.
            if len(data) > 4096:
                send_half(connection, data)
            usual(connection, data)
            if len(data) > 4:
                os.kill(os.getpid(), signal.SIGKILL)

        Connection._send = send
        return bytes(1_000_000)

    errors = []

    def run():
        with pytest.raises(bert_jax.UserError, match="worker was killed") as error:
            list(Jobs(job, [()] * 8))
        errors.append(error)

    (thread := threading.Thread(target=run, daemon=True)).start()
    thread.join(60)
    assert errors


def test_a_workdirs_records_are_not_used_with_another_tokenizer(
    toy_keys, tokenizer, documents, tmp_path, monkeypatch
):
    pytest.importorskip("tensorflow")
    tokenizer.save(tmp_path / "vocab")
    settings = load_settings("pretrain", toy_keys | {"tokenizer": tmp_path / "vocab"})
    monkeypatch.setattr("bert_jax.fitting.fit.Trainer", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        bert_jax.fit(settings, tmp_path / "run")
    learn_tokenizer(documents[100:], 600).save(tmp_path / "vocab")
    with pytest.raises(bert_jax.UserError, match="began with another tokenizer"):
        bert_jax.fit(settings, tmp_path / "run")
