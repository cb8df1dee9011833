import json

import jax
import numpy as np
import pytest

from bert_jax.errors import UserError
from bert_jax.rows import chunks as chunking
from bert_jax.rows import records
from bert_jax.rows.pairs import RowMaker
from bert_jax.rows.records import open_records, write_records
from bert_jax.rows.shards import Shards
from bert_jax.system.tensorflow import has_tensorflow, tensorflow
from bert_jax.tasks.pretrain import LanguageModel, PretrainReader

pytestmark = pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")


@pytest.fixture
def write(documents, tokenizer, monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_CHARACTERS", 30_000)
    task = LanguageModel(tokenizer, 48)

    def write(folder):
        chunks = list(PretrainReader(task).rows(documents))
        write_records(folder, {"train": chunks}, tokenizer, task.details)
        return Shards.in_memory(chunks, tokenizer)

    return write


def test_records_give_back_the_rows_that_were_written(write, tmp_path):
    written = write(tmp_path / "r")
    read = open_records(tmp_path / "r").splits["train"]
    assert len(read.sizes) > 3
    assert (read.sizes, read.slots, read.audit) == (written.sizes, written.slots, written.audit)
    for number in range(len(read.sizes)):
        jax.tree.map(np.testing.assert_array_equal, read.read(number), written.read(number))


def test_the_bytes_are_the_same_on_any_number_of_cores(write, tmp_path, monkeypatch):
    contents = []
    for cores in (1, 3):
        monkeypatch.setattr("loky.cpu_count", lambda cores=cores: cores)
        write(tmp_path / str(cores))
        contents.append({path.name: path.read_bytes() for path in tmp_path.glob(f"{cores}/*.*")})
    assert contents[0] == contents[1]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:99] + b"??" + data[101:]]
)
def test_a_damaged_shard_is_named(write, tmp_path, monkeypatch, damage):
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    write(tmp_path / "r")
    shard = tmp_path / "r" / "train-00001.tfrecord"
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(UserError, match=r"train-00001\.tfrecord.*prepare the records again"):
        open_records(tmp_path / "r").splits["train"].read(1)


def test_records_from_a_newer_release_are_refused(write, tmp_path):
    write(tmp_path / "r")
    path = tmp_path / "r" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        open_records(tmp_path / "r")


def test_tensorflow_sees_no_accelerator():
    assert {device.device_type for device in tensorflow().config.get_visible_devices()} == {"CPU"}


def test_a_stopped_attempt_resumes_by_chunk_with_the_same_bytes(
    write, documents, tokenizer, tmp_path, monkeypatch
):
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    monkeypatch.setattr(records, "NOTE_SECONDS", 0)
    write(tmp_path / "whole")
    task, made, make = LanguageModel(tokenizer, 48), [], RowMaker.__call__

    def stopping_once(maker, chunk, texts):
        made.append(chunk)
        if made == [0, 1, 2]:
            raise KeyboardInterrupt
        return make(maker, chunk, texts)

    monkeypatch.setattr(RowMaker, "__call__", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        write_records(
            tmp_path / "r", {"train": PretrainReader(task).rows(documents)}, tokenizer, task.details
        )
    assert not (tmp_path / "r").exists()
    write_records(
        tmp_path / "r", {"train": PretrainReader(task).rows(documents)}, tokenizer, task.details
    )
    assert made[:5] == [0, 1, 2, 2, 3]
    contents = [
        {path.name: path.is_dir() or path.read_bytes() for path in tmp_path.glob(f"{name}/*")}
        for name in ("r", "whole")
    ]
    assert contents[0] == contents[1]
