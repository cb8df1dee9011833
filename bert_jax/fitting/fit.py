"""A whole run, in order: checks, vocabulary, records, the loop, and the saved model."""

import dataclasses
import shlex
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax

from bert_jax.config import Settings
from bert_jax.devices import hardware, hosts
from bert_jax.devices.kernels import choose_precision, usable_attention
from bert_jax.devices.kinds import Devices
from bert_jax.devices.sharding import mesh_outline
from bert_jax.errors import UserError
from bert_jax.fitting import guard
from bert_jax.fitting.architecture import Architecture, starting_point
from bert_jax.fitting.dataset import Preparation, given_tokenizer, open_prepared
from bert_jax.fitting.key_checks import check_keys
from bert_jax.fitting.plan import Setup, training_config
from bert_jax.fitting.trainer import Run
from bert_jax.presets import Config, load_settings
from bert_jax.rows.handover import dataset_from_bytes, dataset_to_bytes
from bert_jax.rows.hashes import Hashes, input_hashes, source_files, weights_hash
from bert_jax.rows.records import is_records, open_records
from bert_jax.rows.shards import Dataset
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.workdir import Workdir, shapes_records
from bert_jax.system.console import say
from bert_jax.system.storage import read_json, remove_folder
from bert_jax.system.tensorflow import has_tensorflow
from bert_jax.tasks import task_type
from bert_jax.training.optimizer import optimizer_factory

MULTI_HOST_BYTES = 10**9


def fit(config: Config | Settings, workdir: str | Path) -> dict[str, Any]:
    """Does whatever the run in `workdir` still lacks, and returns its summary."""
    started = time.time()
    hardware.tune_process()
    hosts.set_up()
    settings = config if isinstance(config, Settings) else load_settings(config)
    folder = Workdir(workdir)
    with ExitStack() as claim:
        setup, pretrained, confirm_claim = _plan(settings, folder, claim)
        guard.check_model(folder, setup)
        if folder.is_finished and read_json(folder.summary)["planned_steps"] == setup.steps:
            say(f"{folder.path} is finished. Raise train.steps or train.epochs to train on.")
            return read_json(folder.summary)
        guard.check_resumable(folder, setup.steps)
        setup.describe()
        hosts.wait_for_all()  # They have read what the leader now replaces.
        if hosts.is_leader():
            folder.store(setup.settings, dataclasses.asdict(setup.plan), setup.facts())
        hosts.connect(setup.mesh)
        summary = Run(setup, folder, started, confirm_claim).complete(pretrained)
        hosts.wait_for_all()  # The leader may still be writing the model.
        return summary


def dry_run(settings: Settings, devices: Devices | None = None) -> Settings:
    """Describes the run without writing anything, and returns its resolved settings."""
    check_keys(settings)
    architecture, pretrained = _checked_start(settings, devices)
    data = _find_data(settings, architecture, pretrained, None)
    dataset = data if isinstance(data, Dataset) else data.in_memory(keep=False)
    setup = Setup(settings, architecture, dataset, devices=devices)
    setup.describe()
    return setup.settings


def _plan(
    settings: Settings, folder: Workdir, claim: ExitStack
) -> tuple[Setup, Bundle | None, Callable[[], None] | None]:
    """Writes nothing until every check has passed; then the leader holds the workdir in `claim`,
    and gets a function to confirm that."""
    with hosts.leader_first():
        check_keys(settings, folder.begun_with())
        guard.check_settings(folder, settings)
        settings = guard.as_first_read(folder, settings)
        architecture, pretrained = _checked_start(settings)
        dataset, confirm = None, None
        if hosts.is_leader():
            inputs = input_hashes(settings.data, folder.stored().get("inputs", {}))
            if pretrained:
                key = "init_from" if settings.init_from else "init_vectors"
                inputs[key] = {"content": weights_hash(pretrained.params)}
            guard.check_inputs(folder, settings, inputs)
            data = _find_data(settings, architecture, pretrained, folder)
            confirm = claim.enter_context(guard.claimed(folder, settings, inputs))
            dataset = data if isinstance(data, Dataset) else _prepared(data, folder, inputs)
        elif not folder.identity.exists():
            raise UserError(
                f"This host cannot see {folder.path}. Use a workdir that all hosts share."
            )
    dataset = _on_every_host(dataset, settings, pretrained, folder)
    stored_plan = folder.stored().get("plan")
    # All hosts are here at once, so `Setup` can ask them to agree.
    return Setup(folder.resumed(settings), architecture, dataset, stored_plan), pretrained, confirm


def _prepared(preparation: Preparation, folder: Workdir, inputs: Hashes) -> Dataset:
    if not (preparation.task.streams and has_tensorflow()):
        return preparation.in_memory()
    remove_folder(folder.records)  # A stopped run may have sent a part of them to a bucket.
    return preparation.write(folder.records, inputs)


def _on_every_host(
    leaders: Dataset | None, settings: Settings, pretrained: Bundle | None, folder: Workdir
) -> Dataset:
    """The others open the leader's records, or are sent the rows that it holds in memory."""
    if leaders:
        if jax.process_count() > 1:
            on_disk = is_records(settings.data.train or "") or is_records(folder.records)
            hosts.bytes_from_leader(b"" if on_disk else dataset_to_bytes(leaders))
        return leaders
    if content := hosts.bytes_from_leader(b""):
        return dataset_from_bytes(content)
    if records := _find_records(settings, pretrained, folder):
        return records
    raise UserError(
        f"This host cannot see the records of {settings.data.train}. "
        "Keep them and the workdir where all hosts can read them."
    )


def _checked_start(
    settings: Settings, devices: Devices | None = None
) -> tuple[Architecture, Bundle | None]:
    """Makes the checks that need no data."""
    train = settings.train
    optimizer_factory(train.optimizer)
    if devices is None:
        hardware.require_usable_gpu()
        devices = Devices.here()
    mesh_outline(devices.count, settings.mesh.fsdp)
    architecture, pretrained = starting_point(settings)
    config = training_config(architecture.draft, settings)
    usable_attention(config, devices, choose_precision(devices, train.precision), train.attention)
    return architecture, pretrained


def _find_data(
    settings: Settings,
    architecture: Architecture,
    pretrained: Bundle | None,
    folder: Workdir | None,
) -> Dataset | Preparation:
    if records := _find_records(settings, pretrained, folder):
        return records
    if jax.process_count() > 1 and task_type(settings.task).streams:
        _require_small(settings)
    return Preparation(settings, architecture, pretrained)


def _find_records(
    settings: Settings, pretrained: Bundle | None, folder: Workdir | None
) -> Dataset | None:
    source = settings.data.train or ""
    if is_records(source):
        begun_with = folder.begun_with() if folder else {}
        return open_prepared(source, settings, given_tokenizer(settings, pretrained), begun_with)
    if folder and is_records(folder.records):
        dataset, given = open_records(folder.records), given_tokenizer(settings, pretrained)
        if given and given.fingerprint != dataset.tokenizer.fingerprint:
            raise UserError(
                f"{folder.path} began with another tokenizer than the config's files now give. "
                "Restore those files, or choose another workdir."
            )
        return dataset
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
