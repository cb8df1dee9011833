"""A whole run, in order: checks, vocabulary, records, the loop, and the saved model."""

import dataclasses
import shlex
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax

from bert_jax import hosts
from bert_jax.architecture import Architecture, starting_point
from bert_jax.bundle import Bundle
from bert_jax.config import Settings
from bert_jax.console import say
from bert_jax.data.hashes import input_hashes, source_files
from bert_jax.data.records import is_records, open_records
from bert_jax.data.shards import Dataset
from bert_jax.errors import UserError
from bert_jax.loading import load_blueprint
from bert_jax.planning import Setup
from bert_jax.preparation import Preparation, given_tokenizer, open_prepared
from bert_jax.presets import Config, load_settings
from bert_jax.running import Run
from bert_jax.storage import read_json
from bert_jax.tasks import task_type
from bert_jax.tensorflow import has_tensorflow
from bert_jax.training import hardware
from bert_jax.training.optimizer import optimizer_factory
from bert_jax.training.sharding import make_mesh
from bert_jax.training.workdir import Workdir, shapes_records

MULTI_HOST_BYTES = 10**9


def fit(config: Config | Settings, workdir: str | Path) -> dict[str, Any]:
    """Does whatever the run in `workdir` still lacks, and returns its summary."""
    started = time.time()
    hardware.tune_process()
    settings = config if isinstance(config, Settings) else load_settings(config)
    folder = Workdir(workdir)
    with ExitStack() as claim:
        with hosts.leader_first():
            setup, pretrained = _plan(settings, folder, claim)
            if folder.is_finished and read_json(folder.summary)["planned_steps"] == setup.steps:
                say(f"{folder.path} is finished. Raise train.steps or train.epochs to train on.")
                return read_json(folder.summary)
            _check_resumable(folder, setup)
            setup.describe()
            if hosts.is_leader():
                folder.store(setup.settings, dataclasses.asdict(setup.plan), setup.facts())
        return Run(setup, folder, started).complete(pretrained)


def dry_run(settings: Settings) -> Settings:
    """Describes the run without writing anything, and returns its resolved settings."""
    architecture, pretrained = _checked_start(settings)
    data = _find_data(settings, architecture, pretrained, None)
    setup = Setup(
        settings, architecture, data if isinstance(data, Dataset) else data.in_memory(keep=False)
    )
    setup.describe()
    return setup.settings


def _plan(settings: Settings, folder: Workdir, claim: ExitStack) -> tuple[Setup, Bundle | None]:
    """Writes nothing until every check has passed; then holds the workdir in `claim`."""
    inputs = input_hashes(settings.data)
    folder.check(settings, inputs)
    architecture, pretrained = _checked_start(settings)
    data = _find_data(settings, architecture, pretrained, folder)
    if hosts.is_leader():
        claim.enter_context(folder.claim(settings, inputs))
    elif not folder.identity.exists():
        raise UserError(f"This host cannot see {folder.path}. Use a workdir that all hosts share.")
    if isinstance(data, Preparation):
        on_disk = data.task.streams and has_tensorflow()
        data = data.write(folder.records) if on_disk else data.in_memory()
    return Setup(
        folder.resumed(settings), architecture, data, folder.stored().get("plan")
    ), pretrained


def _checked_start(settings: Settings) -> tuple[Architecture, Bundle | None]:
    """Makes the checks that need no data."""
    train = settings.train
    optimizer_factory(train.optimizer)
    hardware.require_usable_gpu()
    make_mesh(settings.mesh.fsdp)
    architecture, pretrained = starting_point(settings)
    dropping = train.dropout is not False
    hardware.choose_kernels(architecture.draft, train.precision, train.attention, dropping)
    return architecture, pretrained


def _find_data(
    settings: Settings,
    architecture: Architecture,
    pretrained: Bundle | None,
    folder: Workdir | None,
) -> Dataset | Preparation:
    source = settings.data.train or ""
    if is_records(source):
        return open_prepared(source, settings, given_tokenizer(settings, pretrained))
    if folder and is_records(folder.records):
        return open_records(folder.records)
    if jax.process_count() > 1 and task_type(settings.task).streams:
        _require_small(settings)
    return Preparation(settings, architecture, pretrained)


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


def _check_resumable(folder: Workdir, setup: Setup) -> None:
    steps = setup.steps
    if folder.last_step > steps:
        raise UserError(
            f"{folder.path} has already trained for {folder.last_step:,} steps, more than the "
            f"{steps:,} asked for. Ask for more, or choose another workdir."
        )
    if folder.model.exists() and not folder.last_step:
        raise UserError(
            f"{folder.path} has a model but no checkpoint to go on from. "
            f"Choose another workdir, with init_from={folder.model}."
        )
    if folder.last_step:  # Keys may name files, such as `init_from`, that have changed since.
        then, now = load_blueprint(folder), setup.task
        audit = setup.facts()["data"]["train"]
        earlier = folder.stored().get("data", {"train": audit})["train"]
        same = {
            "number of tokens": earlier["tokens"] == audit["tokens"],
            "architecture": then.config == setup.config,
            "tokenizer": then.task.tokenizer.fingerprint == now.tokenizer.fingerprint,
            "list of labels": then.task.details.get("labels") == now.details.get("labels"),
        }
        if changed := [name for name in same if not same[name]]:
            raise UserError(
                f"{folder.path} began with another {', '.join(changed)} than the config's files "
                "now give. Restore those files, or choose another workdir."
            )
