"""A whole run, in order: checks, vocabulary and rows, the plan, training, and the saved model."""

import dataclasses
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bert_jax.config import Settings
from bert_jax.devices import hardware, hosts
from bert_jax.devices.kinds import Devices
from bert_jax.errors import UserError
from bert_jax.fitting import guard, sourcing
from bert_jax.fitting.architecture import Architecture, starting_point
from bert_jax.fitting.dataset import Preparation, Prepare, Prepared
from bert_jax.fitting.key_checks import check_keys, check_training, check_vocabulary_size
from bert_jax.fitting.plan import make_plan
from bert_jax.fitting.recipe import with_recipe
from bert_jax.fitting.trainer import Trainer
from bert_jax.presets import Config, load_settings
from bert_jax.rows.hashes import stamp_of_run
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.workdir import Workdir
from bert_jax.system.console import say
from bert_jax.system.storage import read_json
from bert_jax.system.writing import write_json


def fit(
    config: Config | Settings, workdir: str | Path, *, prepare: Prepare = Preparation
) -> dict[str, Any]:
    """Does whatever the run in `workdir` still lacks, and returns its summary."""
    started = time.time()
    hardware.tune_process()
    hosts.set_up()
    settings = config if isinstance(config, Settings) else load_settings(config)
    folder = Workdir(workdir)

    # A finished run whose keys and files are untouched needs nothing loaded.
    stamp = stamp_of_run(settings) if hosts.is_leader() else ""
    if hosts.least(not hosts.is_leader() or folder.has_finished(stamp)):
        return _already_finished(folder)

    with ExitStack() as claim:
        # Nothing is written until every check has passed.
        with hosts.leader_first():
            check_keys(settings, folder.begun_with())
            settings = with_recipe(settings, folder)
            guard.check_settings(folder, settings)
            settings = guard.as_first_read(folder, settings)
            devices = _own_devices()
            architecture, pretrained = starting_point(settings)
            check_vocabulary_size(settings, pretrained, folder.begun_with())
            check_training(settings, architecture.draft, devices)
            rows, confirm_claim = _claim_and_prepare(
                settings, architecture, pretrained, folder, claim, prepare
            )
        prepared = sourcing.on_every_host(rows, settings, pretrained, folder)

        stored_batching = folder.stored().get("plan")
        plan = make_plan(folder.resumed(settings), architecture, prepared, devices, stored_batching)
        guard.check_model(folder, plan)
        if folder.is_finished and read_json(folder.summary)["planned_steps"] == plan.regimen.steps:
            return _already_finished(folder)
        guard.check_resumable(folder, plan.regimen.steps)
        plan.describe()
        hosts.wait_for_all()  # They have read what the leader now replaces.
        if hosts.is_leader():
            facts = plan.facts() | {"stamp": stamp}
            folder.store(plan.settings, dataclasses.asdict(plan.batching), facts)

        with Trainer(plan, folder, started, confirm_claim) as trainer:
            is_begun = folder.last_step > 0
            standing = trainer.restore() if is_begun else trainer.start(plan.start(pretrained))
            del pretrained  # Its weights would double the memory.
            progress, best = trainer.outcome(trainer.train(standing))
            del standing
            scores = trainer.save_model(progress, best)

        summary = trainer.summarize(progress, scores)
        if hosts.is_leader():
            write_json(folder.summary, summary)
        say(f"Saved the model in {folder.model}")
        hosts.wait_for_all()  # The leader may still be writing.
        return summary


def dry_run(settings: Settings, devices: Devices | None = None) -> Settings:
    """Describes the run without writing anything, and returns its resolved settings."""
    check_keys(settings)
    settings = with_recipe(settings)
    devices = devices or _own_devices()
    architecture, pretrained = starting_point(settings)
    check_vocabulary_size(settings, pretrained)
    check_training(settings, architecture.draft, devices)
    data = sourcing.find_data(settings, architecture, pretrained, None)
    prepared = data if isinstance(data, Prepared) else data.in_memory(keep=False)
    plan = make_plan(settings, architecture, prepared, devices)
    plan.describe()
    return plan.settings


def _claim_and_prepare(
    settings: Settings,
    architecture: Architecture,
    pretrained: Bundle | None,
    folder: Workdir,
    claim: ExitStack,
    prepare: Prepare,
) -> tuple[Prepared | None, Callable[[], None]]:
    """The leader checks the data, holds the workdir in `claim`, and makes the rows.

    The function that it also returns raises if another run has since taken the workdir over.
    """
    if not hosts.is_leader():
        if not folder.identity.exists():
            raise UserError(
                f"This host cannot see {folder.path}. Use a workdir that all hosts share."
            )
        return None, lambda: None
    inputs = guard.checked_inputs(folder, settings, pretrained)
    data = sourcing.find_data(settings, architecture, pretrained, folder, prepare)
    confirm_claim = claim.enter_context(guard.claimed(folder, settings, inputs))
    if not isinstance(data, Prepared):
        data = sourcing.prepared(data, folder, inputs)
    return data, confirm_claim


def _own_devices() -> Devices:
    hardware.require_usable_gpu()
    return Devices.here()


def _already_finished(folder: Workdir) -> dict[str, Any]:
    say(f"{folder.path} is finished. Raise train.steps or train.epochs to train on.")
    return read_json(folder.summary)
