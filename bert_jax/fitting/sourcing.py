"""Where a run's dataset comes from: records, the leader, or its files."""

import shlex

import jax

from bert_jax.config import Settings
from bert_jax.devices import hosts
from bert_jax.errors import UserError
from bert_jax.fitting.architecture import Architecture
from bert_jax.fitting.dataset import Preparation, Prepare, Prepared, given_tokenizer, open_prepared
from bert_jax.rows.handover import dataset_from_bytes, dataset_to_bytes
from bert_jax.rows.hashes import Hashes, source_files
from bert_jax.rows.records import is_records, open_records
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.workdir import Workdir, shapes_records
from bert_jax.system.storage import remove_folder
from bert_jax.system.tensorflow import has_tensorflow
from bert_jax.tasks import task_named

MULTI_HOST_BYTES = 10**9


def prepared(preparation: Preparation, folder: Workdir, inputs: Hashes) -> Prepared:
    if not (task_named(preparation.head.name).reader.streams and has_tensorflow()):
        return preparation.in_memory()
    remove_folder(folder.records)  # A stopped run may have sent a part of them to a bucket.
    return preparation.write(folder.records, inputs)


def on_every_host(
    leaders: Prepared | None, settings: Settings, pretrained: Bundle | None, folder: Workdir
) -> Prepared:
    """The others open the leader's records, or are sent the rows that it holds in memory."""
    if leaders:
        if jax.process_count() > 1:
            on_disk = is_records(settings.data.train or "") or is_records(folder.records)
            hosts.bytes_from_leader(b"" if on_disk else dataset_to_bytes(leaders.dataset))
        return leaders
    if content := hosts.bytes_from_leader(b""):
        return Prepared.stored(dataset_from_bytes(content))
    if records := _find_records(settings, pretrained, folder):
        return records
    raise UserError(
        f"This host cannot see the records of {settings.data.train}. "
        "Keep them and the workdir where all hosts can read them."
    )


def find_data(
    settings: Settings,
    architecture: Architecture,
    pretrained: Bundle | None,
    folder: Workdir | None,
    prepare: Prepare = Preparation,
) -> Prepared | Preparation:
    if records := _find_records(settings, pretrained, folder):
        return records
    if jax.process_count() > 1 and task_named(settings.task).reader.streams:
        _require_small(settings)
    return prepare(settings, architecture, pretrained)


def _find_records(
    settings: Settings, pretrained: Bundle | None, folder: Workdir | None
) -> Prepared | None:
    source = settings.data.train or ""
    if is_records(source):
        begun_with = folder.begun_with() if folder else {}
        given = given_tokenizer(settings, pretrained)
        return Prepared.stored(open_prepared(source, settings, given, begun_with))
    if folder and is_records(folder.records):
        dataset, given = open_records(folder.records), given_tokenizer(settings, pretrained)
        if given and given.fingerprint != dataset.tokenizer.fingerprint:
            raise UserError(
                f"{folder.path} began with another tokenizer than the config's files now give. "
                "Restore those files, or choose another workdir."
            )
        return Prepared.stored(dataset)
    return None


def _require_small(settings: Settings) -> None:
    """Every other host would idle while one prepares a large corpus."""
    size = sum(path.stat().st_size for path in source_files(settings.data.train or ""))
    if size > MULTI_HOST_BYTES:
        usual, keys = Settings().flat(), settings.flat()
        flags = [
            f"--config.{key}={keys[key]}"
            for key in keys
            if shapes_records(key) and keys[key] != usual.get(key)
        ]
        flags += [f"--config.model.{key}={value}" for key, value in settings.model.items()]
        command = shlex.join(
            ["bert-jax", "prepare", "--config", settings.task, *flags, "--output", "RECORDS"]
        )
        raise UserError(
            f"data.train is {size / 1e9:.1f} GB, too much to prepare while the other hosts wait. "
            "On one machine, run this (it resumes if stopped), then train with "
            f"--config.data.train=RECORDS:\n  {command}"
        )
