"""A planned run at work: restoring or starting, the loop, and the saved model."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from typing import Any

import jax
import numpy as np

from bert_jax.batch import Batch
from bert_jax.devices import hardware
from bert_jax.devices.hosts import is_leader
from bert_jax.devices.sharding import ROWS, layout_of, own_rows, place, place_own_rows, to_host
from bert_jax.errors import Diverged, UserError
from bert_jax.fitting.plan import Setup
from bert_jax.model.bert import Params
from bert_jax.rows.pipeline import prefetch, training_batches
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.workdir import Workdir
from bert_jax.system.console import say
from bert_jax.system.storage import optional_json, remove_folder
from bert_jax.system.writing import whole_folder, write_json
from bert_jax.training.best import Best
from bert_jax.training.checkpoint import Checkpoints
from bert_jax.training.evaluation import Assessment, Evaluator
from bert_jax.training.journal import Journal, Progress
from bert_jax.training.loop import train_loop
from bert_jax.training.narrowing import Narrowing
from bert_jax.training.step import Report, State, initial_state, make_step, state_layout
from bert_jax.training.tracing import traced
from bert_jax.training.writers import Writers, describe_metrics


class Run:
    def __init__(
        self,
        setup: Setup,
        folder: Workdir,
        started: float,
        confirm_claim: Callable[[], None] | None,
    ) -> None:
        self._confirm_claim = confirm_claim or (lambda: None)
        self._setup, self._folder, self._started = setup, folder, started
        self._train = setup.settings.train
        self._table = Narrowing(setup.task.used_tokens(setup.dataset, setup.config.vocab_size))
        self._layout = state_layout(self._table.shapes(setup.shapes), setup.optimizer, setup.mesh)
        self._evaluator = Evaluator(setup.task, setup.bert, setup.mesh, setup.rows_per_evaluation)
        self._checkpoints = Checkpoints(folder.checkpoints, self._train.keep_checkpoints)
        self._progress, self._best = Progress(), Best(self._train.metric or setup.task.metric)
        self._writers: Writers | None = None
        self._step: Callable[..., tuple[State, Report]]
        mesh = setup.mesh
        self._signals = functools.cache(
            lambda number: place(np.full(mesh.size, number), mesh, ROWS)
        )

    def complete(self, pretrained: Bundle | None) -> dict[str, Any]:
        """Trains to the end, saves the model, and returns the summary."""
        with self._checkpoints, self._explaining_memory():
            scores = self._save_model(self._trained(pretrained))
        return self._summarize(scores)

    def _trained(self, pretrained: Bundle | None) -> State:
        setup, folder, done = self._setup, self._folder, self._folder.last_step
        with ExitStack() as outlets:
            with self._compiling(self._checkpoints.watching(self._batches(done))) as batches:
                state = self._restore() if done else self._start(pretrained)
                if pretrained:  # Every caller holds it, and it would double the memory.
                    pretrained.params.clear()
                if is_leader():
                    writers = Writers(folder.metrics, folder.tensorboard, done, setup.steps)
                    self._writers = outlets.enter_context(writers)
                if held_out := setup.dataset.splits.get("eval"):
                    self._evaluator.prepare(self._whole(state).params, held_out)
            if self.is_stale():
                return state
            if self._train.profile and is_leader():
                tracing = traced(batches, self._train.profile, folder.profile)
                batches = outlets.enter_context(closing(tracing))
            peak_speed = setup.peak_tokens_per_second
            journal = Journal(self._progress, self._writers, setup.steps, peak_speed)
            return train_loop(state, batches, setup.steps, self._train, journal, self)

    def step(self, state: State, batch: Batch, done: int, signal: int) -> tuple[State, Report]:
        return self._step(state, batch, self._train.seed, done, self._signals(signal))

    def evaluate(self, state: State) -> dict[str, Any]:
        if "eval" not in self._setup.dataset.splits:
            return {}
        params, step = self._table.widen(state.params), self._progress.step
        scores, find_mistakes = self._assess(params, "eval")
        self._best.consider(step, scores, params)
        if self._best.step == step and is_leader() and self._setup.dataset.splits["eval"].inputs:
            write_json(self._folder.mistakes, {"step": step, "mistakes": find_mistakes()})
        return scores

    def is_stale(self) -> bool:
        """Whether `train.patience` evaluations have passed without a better score."""
        patience, waited = self._train.patience, self._progress.step - self._best.step
        return bool(
            patience and self._best.scores and waited >= patience * (self._train.eval_every or 1)
        )

    def save(self, state: State) -> None:
        self._confirm_claim()
        if self._writers:  # A resumed run must find every line up to its checkpoint.
            self._writers.flush()
        progress, best = self._progress, self._best
        hardware.release_memory()
        state = self._whole(state)
        progress.wall_seconds = time.time() - self._started
        notes = dataclasses.asdict(progress) | {"best": {"step": best.step, "scores": best.scores}}
        self._checkpoints.save(
            progress.step, state, notes, best.params if best.step < progress.step else None
        )

    def _whole(self, state: State) -> State:
        return state._replace(params=place(self._table.widen(state.params), self._setup.mesh))

    @contextmanager
    def _compiling(self, batches: Iterator[Batch]) -> Iterator[Iterator[Batch]]:
        """Compiles the step in a thread meanwhile. That is most of a short run's time."""
        setup, first = self._setup, list(islice(batches, 1))
        bert = self._table.bert(setup.bert)
        step = make_step(
            setup.task, bert, setup.optimizer, self._layout, setup.mesh, setup.accumulation
        )
        lowered = [step.lower(self._layout, batch, 0, 0, self._signals(0)) for batch in first]
        with ThreadPoolExecutor(1) as thread:
            compiled = [thread.submit(program.compile) for program in lowered]
            yield chain(first, batches)
        for future in compiled:
            self._step = future.result()
        hardware.release_memory()

    def _start(self, pretrained: Bundle | None) -> State:
        setup = self._setup
        if is_leader():
            remove_folder(self._folder.blueprint)
            Bundle(setup.config, setup.task, {}, setup.origin()).save(self._folder.blueprint)
        params = self._table.narrow(setup.initial_params(pretrained))
        return initial_state(params, setup.optimizer, setup.mesh)

    def _restore(self) -> State:
        done = self._folder.last_step
        say(f"Resuming from step {done:,}.")
        layout = self._layout._replace(params=layout_of(self._setup.shapes, self._setup.mesh))
        state, notes, params = self._checkpoints.restore(done, layout)
        best = notes.pop("best")
        if best["scores"]:
            self._best.consider(best["step"], best["scores"], params or state.params)
        self._progress = Progress(**notes)
        self._started -= self._progress.wall_seconds
        return state._replace(params=place(self._table.narrow(state.params), self._setup.mesh))

    def _batches(self, done: int) -> Iterator[Batch]:
        setup = self._setup
        shards, steps = setup.dataset.splits["train"], range(done, setup.steps)
        own = own_rows(setup.mesh, setup.padded_rows)
        batches = map(
            self._table.batch, training_batches(shards, setup.plan, self._train.seed, steps, own)
        )
        placed = (place_own_rows(batch, setup.mesh) for batch in batches)
        if hardware.steps_ahead():
            return prefetch(placed)
        # On a CPU a thread would only take a core from the step, which can read NumPy's memory.
        return placed if jax.process_count() > 1 else batches

    @contextmanager
    def _explaining_memory(self) -> Iterator[None]:
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            rows, remedy = (
                self._setup.rows_per_pass,
                "--config.train.remat=true, or mesh.fsdp on more devices",
            )
            if rows > 1:
                remedy = f"--config.train.accumulation={2 * self._setup.accumulation}"
            raise UserError(
                f"A pass of {rows:,} rows does not fit in a device's memory. Add {remedy}. "
                "The result stays the same."
            ) from None

    def _assess(self, params: Params, split: str) -> Assessment:
        setup = self._setup
        found = self._evaluator(place(params, setup.mesh), setup.dataset.splits[split])
        return found._replace(scores=found.scores | setup.task.baselines(setup.dataset, split))

    def _save_model(self, state: State) -> dict[str, Any]:
        """Saves the best parameters, and returns their scores."""
        setup, best, progress = self._setup, self._best, self._progress
        if progress.step < setup.steps:
            say(f"Stopped early: {best.metric} has not improved since step {best.step:,}.")
        params = best.params or to_host(self._table.widen(state.params))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
            raise Diverged("Some parameters are not finite")
        scores = {"best_step": best.step, "eval": best.scores}
        if "test" in setup.dataset.splits:
            scores["test"] = test = self._assess(params, "test").scores
            say(f"test: {describe_metrics(test)}")
        scores = {name: value for name, value in scores.items() if value}
        history = setup.origin() | {"steps": progress.step, "tokens": progress.tokens} | scores
        if is_leader():
            folder = self._folder
            self._confirm_claim()
            replaced = folder.replaced / f"step-{optional_json(folder.summary).get('steps', 0)}"
            with whole_folder(folder.model, replaced=replaced) as draft:
                Bundle(setup.config, setup.task, params, history).write(draft)
        return scores

    def _summarize(self, scores: dict[str, Any]) -> dict[str, Any]:
        setup, progress = self._setup, self._progress
        summary = (
            {
                "steps": progress.step,
                "tokens": progress.tokens,
                "tokens_per_second": progress.tokens_per_second,
                "wall_seconds": time.time() - self._started,
            }
            | setup.facts()
            | scores
        )
        if is_leader():
            write_json(self._folder.summary, summary)
        say(f"Saved the model in {self._folder.model}")
        return summary
