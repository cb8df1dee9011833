"""A whole run, in order: checks, vocabulary, records, the loop, and the saved model."""

import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from bert_jax.architecture import Architecture, starting_point
from bert_jax.batch import Batch
from bert_jax.bundle import Bundle
from bert_jax.config import Settings
from bert_jax.console import say
from bert_jax.data.pipeline import prefetch, training_batches
from bert_jax.data.records import is_records, open_records
from bert_jax.data.shards import Dataset
from bert_jax.tensorflow import has_tensorflow
from bert_jax.errors import UserError
from bert_jax.model.bert import count_parameters
from bert_jax.planning import Setup
from bert_jax.preparation import Preparation, given_tokenizer, input_hashes, open_prepared
from bert_jax.presets import Config, load_settings
from bert_jax.storage import read_json, write_json
from bert_jax.training import hardware
from bert_jax.training.checkpoint import Checkpoints
from bert_jax.training.evaluation import Evaluator
from bert_jax.training.journal import Journal, Progress
from bert_jax.training.loop import train_loop
from bert_jax.training.optimizer import optimizer_factory
from bert_jax.training.sharding import by_rows, make_mesh
from bert_jax.training.step import State, initial_state, make_step, state_layout
from bert_jax.training.workdir import Workdir
from bert_jax.training.writers import Writers, read_metrics


def fit(config: Config | Settings, workdir: str | Path) -> dict[str, Any]:
    """Does whatever the run in `workdir` still lacks, and returns its summary."""
    started = time.time()
    hardware.tune_process()
    settings = config if isinstance(config, Settings) else load_settings(config)
    folder = Workdir(workdir)
    inputs = input_hashes(settings.data)
    folder.check(settings, inputs)
    architecture, pretrained = _checked_start(settings)
    data = _find_data(settings, architecture, pretrained, folder)
    with folder.claim(settings, inputs):
        if isinstance(data, Preparation):
            data = data.write(folder.records) if has_tensorflow() else data.in_memory()
        setup = Setup(settings, architecture, data, folder.stored_plan())
        if folder.is_finished and read_json(folder.summary)["steps"] == setup.steps:
            say(f"{folder.path} is finished. Raise train.steps or train.epochs to train on.")
            return read_json(folder.summary)
        _check_resumable(folder, setup.steps)
        setup.describe()
        folder.store(setup.settings, dataclasses.asdict(setup.plan))
        return _train(setup, pretrained, folder, started)


def dry_run(settings: Settings) -> Settings:
    """Describes the run without writing anything, and returns its resolved settings."""
    input_hashes(settings.data)
    architecture, pretrained = _checked_start(settings)
    data = _find_data(settings, architecture, pretrained, None)
    setup = Setup(
        settings, architecture, data if isinstance(data, Dataset) else data.in_memory(keep=False)
    )
    setup.describe()
    return setup.settings


def _checked_start(settings: Settings) -> tuple[Architecture, Bundle | None]:
    """Makes the checks that need no data."""
    train = settings.train
    optimizer_factory(train.optimizer)
    make_mesh(settings.mesh.fsdp)
    architecture, pretrained = starting_point(settings)
    hardware.choose_kernels(architecture.draft, train.precision, train.attention, training=True)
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
    return Preparation(settings, architecture, pretrained)


def _check_resumable(folder: Workdir, steps: int) -> None:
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


def _train(setup: Setup, pretrained: Bundle | None, folder: Workdir, started: float) -> dict:
    task, train, splits = setup.task, setup.settings.train, setup.dataset.splits
    layout = state_layout(setup.shapes, setup.optimizer, setup.mesh)
    step = make_step(task, setup.bert, setup.optimizer, layout, setup.mesh, setup.accumulation)
    evaluator = Evaluator(task, setup.bert, setup.mesh, setup.rows_per_pass)

    def score(state: State, split: str = "eval") -> dict[str, float]:
        if split not in splits:
            return {}
        return evaluator(state.params, splits[split]) | task.baselines(setup.dataset, split)

    def save(state: State) -> None:
        progress.wall_seconds = time.time() - started
        checkpoints.save(progress.step, state, dataclasses.asdict(progress))

    with Checkpoints(folder.checkpoints, train.keep_checkpoints) as checkpoints:
        if done := folder.last_step:
            say(f"Resuming from step {done:,}.")
            state, saved = checkpoints.restore(done, layout)
            progress = Progress(**saved)
        else:
            Bundle(setup.config, task, {}, setup.origin()).save(folder.blueprint)
            state = initial_state(setup.initial_params(pretrained), setup.optimizer, layout)
            progress = Progress()
        started -= progress.wall_seconds
        with Writers(folder.metrics, folder.tensorboard, done, setup.steps) as writers:
            batches = checkpoints.watching(prefetch(_batches(setup, done)))
            journal = Journal(progress, writers, setup.steps)
            state = train_loop(state, step, batches, setup.steps, train, journal, score, save)
        metrics = {
            "eval": read_metrics(folder.metrics)[-1].get("eval", {})
            if done < setup.steps
            else score(state),
            "test": score(state, "test"),
        }
        metrics = {name: values for name, values in metrics.items() if values}
        history = setup.origin() | {"steps": progress.step, "tokens": progress.tokens} | metrics
        Bundle(setup.config, task, jax.device_get(state.params), history).save(folder.model)

    summary = {
        "steps": progress.step,
        "tokens": progress.tokens,
        "tokens_per_second": progress.tokens_per_second,
        "wall_seconds": time.time() - started,
        "fill": splits["train"].audit["fill"],
        "parameters": count_parameters(setup.shapes),
        "device": hardware.describe_devices(setup.bert.kernels),
        "data": {name: shards.audit for name, shards in splits.items()},
    } | metrics
    write_json(folder.summary, summary)
    say(f"Saved the model in {folder.model}")
    return summary


def _batches(setup: Setup, done: int) -> Iterator[tuple[Batch, int]]:
    shards, seed = setup.dataset.splits["train"], setup.settings.train.seed
    for batch in training_batches(shards, setup.plan, seed, range(done, setup.steps)):
        placed = jax.device_put(batch.padded(setup.padded_rows), by_rows(setup.mesh))
        yield placed, int(batch.lengths.sum())
