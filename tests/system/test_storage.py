"""`gs://` paths, against a stand-in on loopback."""

import asyncio
import gzip
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import fsspec
import pyarrow.parquet
import pytest

import bert_jax
from bert_jax.config import DataSettings
from bert_jax.presets import load_settings
from bert_jax.readers.files import expand, read_lines
from bert_jax.readers.tables.structured import parquet_records
from bert_jax.rows import records
from bert_jax.rows.google_records import example_length
from bert_jax.rows.hashes import input_hashes
from bert_jax.saved.workdir import saved_steps
from bert_jax.system import locks
from bert_jax.system.bucket import client
from bert_jax.system.storage import as_path, file_sizes
from bert_jax.system.writing import whole_folder, write_text
from bert_jax.text.importers import load_tokenizer
from bert_jax.training.writers import Writers, read_metrics
from tests.devices.test_hosts import launch, losses  # noqa: F401
from tests.fake_gcs import Server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Every client goes to the stand-in, and none looks for credentials or a metadata server."""
    with Server() as server, pytest.MonkeyPatch.context() as patch:
        environment = server.environment(tmp_path_factory.mktemp("gcloud")) | {
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "FSSPEC_GS_TOKEN": "anon",
            "NO_GCE_CHECK": "true",
        }
        for name, value in environment.items():
            patch.setenv(name, value)
        patch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
        # These two read the environment when imported, which may have happened already.
        patch.setattr("google.auth.compute_engine._metadata._NO_GCE_CHECK", True)
        patch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def bucket(server):
    server.objects.clear()
    server.refused, server.outage = None, lambda name: False
    return as_path("gs://bucket")


@pytest.fixture
def hasty_retries(monkeypatch):
    """gcsfs makes its six attempts at once, and not over half a minute."""
    monkeypatch.setattr("gcsfs.retry.asyncio", SimpleNamespace(sleep=lambda _: asyncio.sleep(0)))
    monkeypatch.setattr("bert_jax.system.bucket._PAUSE_SECONDS", 0, raising=False)


def test_the_client_is_of_the_class_that_users_get(bucket, server):
    """Over plain HTTP it does not ask gRPC for the bucket's layout, which would be a CONNECT."""
    from gcsfs.extended_gcsfs import ExtendedGcsFileSystem

    (bucket / "a").write_text("one")
    assert type(bucket.fs) is type(client(bucket)) is ExtendedGcsFileSystem
    assert all(path.startswith("/") for path in server.requests)


@pytest.mark.usefixtures("hasty_retries")
def test_a_run_outlasts_metrics_that_cannot_be_sent(bucket, server, toy_keys, monkeypatch, capsys):
    monkeypatch.setattr("bert_jax.training.writers.SEND_SECONDS", 0)
    monkeypatch.setattr("bert_jax.system.bucket.PATIENCE_SECONDS", 0.1, raising=False)
    server.outage = lambda name: name.endswith("metrics.jsonl")
    assert bert_jax.fit(load_settings("pretrain", toy_keys), bucket / "run")["steps"] == 20
    assert saved_steps(bucket / "run/checkpoints") == [20]
    assert capsys.readouterr().err.count("The bucket lacks the latest metrics") == 1


@pytest.mark.usefixtures("hasty_retries")
def test_writes_outlast_more_failures_than_gcsfs_does(bucket, server, caplog):
    def fail(times):
        answers = iter([True] * times)
        server.outage = lambda name: next(answers, False)

    fail(20)
    write_text(bucket / "summary.json", "{}")
    assert (bucket / "summary.json").read_text() == "{}"
    with Writers(bucket / "metrics.jsonl", bucket / "tensorboard", 0, 1) as writers:
        writers.write(1, {"loss": 2.0, "tokens_per_second": 1.0}, {}, 0)
        fail(20)
        writers.flush()
        assert losses(bucket) == {1: 2.0}
    assert "Traceback" not in caplog.text


def test_steps_do_not_wait_for_a_bucket_that_hangs(bucket, server, monkeypatch):
    monkeypatch.setattr("bert_jax.training.writers.SEND_SECONDS", 0)
    recovered = threading.Event()
    with Writers(bucket / "metrics.jsonl", bucket / "tensorboard", 0, 3) as writers:
        server.outage = lambda name: not recovered.wait(10)
        started = time.monotonic()
        for step in (1, 2, 3):
            writers.write(step, {"loss": 2.0, "tokens_per_second": 1.0}, {}, 0)
        waited = time.monotonic() - started
        recovered.set()
    assert waited < 10 and list(losses(bucket)) == [1, 2, 3]


def test_sources_may_be_files_folders_globs_and_lists(bucket, server, corpus_file):
    server.objects["data/"] = 1, b""  # as the web console makes a folder
    (bucket / "data/a.txt").write_text("one\n")
    (bucket / "data/.hidden").write_text("clutter\n")
    (bucket / "data/more/b.gz").write_bytes(gzip.compress(b"two\n"))

    def lines(source):
        source = load_settings("pretrain", {"data.train": source}).data.train
        return [next(read_lines(path)) for path in expand(source)]

    assert lines("gs://bucket/data/") == lines("gs://bucket/data/*") == ["one", "two"]
    assert lines("gs://bucket/**/*.gz,gs://bucket/data/?.txt") == ["two", "one"]
    assert len(lines(f"gs://bucket/data/a.txt,{corpus_file}")) == 2
    with pytest.raises(bert_jax.UserError, match="No data files at 'gs://bucket/none'"):
        lines("gs://bucket/none")


def test_folders_are_classes_and_predictions_go_to_a_file(bucket, command, toy_run, documents):
    for number, text in enumerate(documents[:12]):
        (bucket / f"reviews/{'ab'[number % 2]}/{number}.txt").write_text(text[:60])
    keys = {"init_from": toy_run, "data.train": bucket / "reviews", "train.steps": 1}
    command("train", "--config=classify", "--workdir=gs://bucket/run", keys=keys)
    command("predict", bucket / "run", bucket / "reviews", "--output=gs://bucket/out.jsonl")
    assert (bucket / "out.jsonl").read_text().count('"label"') == 12


def test_parquet_is_read_in_place(bucket):
    with (bucket / "table").open("wb") as file:
        pyarrow.parquet.write_table(pyarrow.table({"text": ["one"]}), file)
    assert list(parquet_records(bucket / "table")) == [(1, {"text": "one"})]


@pytest.mark.parametrize(("name", "advice"), [("absent", "no such bucket"), ("private", "gcloud")])
def test_a_bucket_out_of_reach_is_a_short_message(server, name, advice):
    with pytest.raises(bert_jax.UserError, match=f"Cannot open gs://{name}.*{advice}"):
        bert_jax.load(f"gs://{name}/run")


def test_a_run_resumes_from_its_last_whole_checkpoint(bucket, toy_keys, toy_run, corpus_file):
    (bucket / "corpus.txt").write_bytes(corpus_file.read_bytes())
    keys = toy_keys | {"data.train": "gs://bucket/corpus.txt", "train.checkpoint_every": 10}
    settings, run = load_settings("pretrain", keys | {"train.keep_checkpoints": 2}), bucket / "run"
    bert_jax.fit(settings, "gs://bucket/run")
    for name in ("checkpoints/20/commit_success.txt", "summary.json", "model/config.json"):
        (run / name).unlink()
    assert saved_steps(run / "checkpoints") == [10]
    assert bert_jax.load("gs://bucket/run").embed("a text").any()

    bert_jax.fit(load_settings("pretrain", keys | {"train.keep_checkpoints": 1}), str(run))
    assert saved_steps(run / "checkpoints") == [20]
    assert [line["step"] for line in read_metrics(run / "metrics.jsonl")] == [5, 10, 15, 20]
    assert losses(run) == losses(toy_run)
    assert any(file_sizes(run / "tensorboard").values())
    assert bert_jax.load(str(run)).embed("a") == pytest.approx(bert_jax.load(toy_run).embed("a"))


def test_records_resume_and_count_only_once_whole(bucket, server, command, toy_keys, monkeypatch):
    monkeypatch.setattr(records, "NOTE_SECONDS", 0)
    command("vocab", toy_keys["data.train"], "--size=600", "--output=gs://bucket/vocab")
    keys = toy_keys | {"tokenizer": "gs://bucket/vocab"}
    arguments = "prepare", "--config=pretrain", "--output=gs://bucket/records"
    server.refused = "token-counts"
    with pytest.raises(SystemExit, match="Cannot write gs://"):
        command(*arguments, keys=keys)
    assert not records.is_records("gs://bucket/records")

    server.refused = None
    assert "Resuming the" in command(*arguments, keys=keys).err
    dataset = records.open_records(bucket / "records")
    assert dataset.splits["train"].read(0).rows
    assert dataset.tokenizer.fingerprint == load_tokenizer("gs://bucket/vocab").fingerprint
    assert not any("partial" in name for name in server.objects)
    command(
        "train", "--config=pretrain", "--dry-run", keys=keys | {"data.train": bucket / "records"}
    )


def test_a_half_sent_model_is_not_taken_for_one(bucket, server, command, toy_run):
    command("export", toy_run, "--output=gs://bucket/whole")
    assert file_sizes(bucket / "whole").keys() == file_sizes(toy_run / "model").keys()
    server.refused = "safetensors"
    with pytest.raises(SystemExit, match="Cannot write gs://bucket/half/model"):
        command("export", "gs://bucket/whole", "--output=gs://bucket/half")
    with pytest.raises(bert_jax.UserError, match="holds no model"):
        bert_jax.load("gs://bucket/half")


def test_googles_checkpoints_and_records_are_read(bucket, shared_data):
    folders = [shared_data / name for name in ("tf1_tiny_bert", "bert_tfrecord")]
    for path in (path for folder in folders for path in folder.iterdir()):
        (bucket / path.parent.name / path.name).write_bytes(path.read_bytes())
    models = [bert_jax.load(home / "tf1_tiny_bert") for home in (bucket, shared_data)]
    assert models[0].embed("a text") == pytest.approx(models[1].embed("a text"))
    name = "bert_tfrecord/tf_examples.tfrecord"
    assert example_length(bucket / name) == example_length(shared_data / name)


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.05)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 5)


@pytest.mark.usefixtures("short_leases")
def test_a_second_run_on_one_workdir_is_refused(bucket, server, toy_keys):
    with locks.locked(bucket / "run", bucket / "run/.lock") as confirm:
        with pytest.raises(bert_jax.UserError, match="Another run is using gs://bucket/run"):
            bert_jax.fit(load_settings("pretrain", toy_keys), bucket / "run")
        confirm()
    assert not server.objects


def test_a_silent_run_loses_its_lock_and_finds_that_out(bucket, monkeypatch):
    monkeypatch.setattr(locks._Lease, "_keep", lambda _: None)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0)
    with locks.locked(bucket, bucket / ".lock") as first:
        with locks.locked(bucket, bucket / ".lock") as second:
            second()
            with pytest.raises(bert_jax.UserError, match="Another run"):
                first()
        with pytest.raises(bert_jax.UserError, match="Another run"):
            first()


def test_changed_data_is_noticed_without_downloading_it(bucket, server):
    data, hashes = DataSettings(train="gs://bucket/a.txt"), [{}]
    for text in ("one", "two", "two"):
        (bucket / "a.txt").write_text(text)
        server.requests.clear()
        hashes.append(input_hashes(data, hashes[-1]))
        assert not any("alt=media" in request for request in server.requests)
    assert hashes[1] != hashes[2] == hashes[3]


def test_a_replaced_folder_is_kept_and_other_files_stay(bucket):
    for name in ("model/config.json", "model/notes.txt"):
        (bucket / name).write_text("old")
    with whole_folder(bucket / "model", replaced=bucket / "kept") as draft:
        (draft / "config.json").write_text("new")
    found = {name: (bucket / name).read_text() for name in file_sizes(bucket)}
    assert found == {
        "model/config.json": "new",
        "model/notes.txt": "old",
        "kept/config.json": "old",
    }


def test_two_processes_resume_a_run(bucket, launch, toy_keys, toy_run):  # noqa: F811
    keys = toy_keys | {"train.checkpoint_every": 10, "train.keep_checkpoints": 2}
    run = bucket / "run"
    bert_jax.fit(load_settings("pretrain", keys), run)
    for name in ("checkpoints/20/commit_success.txt", "summary.json"):
        (run / name).unlink()
    processes = launch("pretrain", keys | {"mesh.fsdp": 2}, str(run), 2)
    messages = [process.communicate(timeout=300)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], messages
    assert "Resuming from step 10." in messages[0]
    assert saved_steps(run / "checkpoints") == [10, 20]
    assert losses(run) == pytest.approx(losses(toy_run), abs=1e-4)


def test_local_paths_load_no_cloud_client(toy_run):
    script = (
        "import sys, bert_jax.train, bert_jax.export\n"
        "bert_jax.load(sys.argv[1], step=20)\n"
        "assert not {'upath', 'gcsfs', 'google.auth', 'tensorflow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, toy_run], check=True)
