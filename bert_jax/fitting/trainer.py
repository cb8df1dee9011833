"""A planned run at work: its first state, its steps and pauses, and the model that it leaves."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

import jax
import numpy as np

from bert_jax.batch import Batch
from bert_jax.devices import hardware, hosts
from bert_jax.devices.sharding import (
    ROWS,
    layout_of,
    make_mesh,
    own_rows,
    place,
    place_own_rows,
    to_host,
)
from bert_jax.errors import Diverged, Interrupted, UserError
from bert_jax.fitting.plan import Plan
from bert_jax.fitting.scoring import Scoring
from bert_jax.model.bert import Params
from bert_jax.rows.packing import without_held_out
from bert_jax.rows.pipeline import prefetch, training_batches
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.workdir import Workdir
from bert_jax.system.console import say
from bert_jax.system.storage import optional_json, remove_folder
from bert_jax.system.writing import whole_folder, write_json
from bert_jax.tasks.common.baselines import figures
from bert_jax.training.best import Best
from bert_jax.training.checkpoint import Checkpoints
from bert_jax.training.evaluation import Assessment
from bert_jax.training.journal import Journal, Progress
from bert_jax.training.loop import train_loop
from bert_jax.training.narrowing import Widen
from bert_jax.training.step import Report, State, initial_state
from bert_jax.training.tracing import traced
from bert_jax.training.writers import Writers, describe_metrics


class Standing(NamedTuple):
    """Where a run stands between two steps."""

    state: State
    widen: Widen
    progress: Progress
    best: Best


class Trainer(ExitStack):
    """Entering it starts to compile the step, which goes on while the first state is made."""

    def __init__(
        self, plan: Plan, folder: Workdir, started: float, confirm_claim: Callable[[], None]
    ) -> None:
        super().__init__()
        self._plan, self._folder, self._confirm_claim = plan, folder, confirm_claim
        self._regimen, self._learner, self._started = plan.regimen, plan.learner, started
        self._mesh = mesh = make_mesh(plan.settings.mesh.fsdp)
        self._layout = plan.learner.layout(mesh)
        self._scoring = Scoring(plan, mesh)
        self._signals = functools.cache(lambda each: place(np.full(mesh.size, each), mesh, ROWS))

    def __enter__(self) -> "Trainer":
        with ExitStack() as opened:
            hosts.connect(self._mesh)
            keep = self._regimen.keep_checkpoints
            self._checkpoints = opened.enter_context(Checkpoints(self._folder.checkpoints, keep))
            opened.enter_context(self._explaining_memory())
            batches = self._checkpoints.watching(self._read_batches())
            first, step = list(islice(batches, 1)), self._learner.step(self._layout, self._mesh)
            lowered = [
                step.lower(self._layout, batch, 0, 0, 0.0, self._signals(0)) for batch in first
            ]
            thread = opened.enter_context(ThreadPoolExecutor(1))
            self._compiling = [thread.submit(program.compile) for program in lowered]
            self._batches: Iterator[Batch] = chain(first, batches)
            self.push(opened.pop_all())
        return self

    def start(self, params: Params) -> Standing:
        plan, folder = self._plan, self._folder
        if hosts.is_leader():
            remove_folder(folder.blueprint)
            Bundle(plan.config, plan.head, {}, plan.origin()).save(folder.blueprint)
        progress, best = Progress(), Best(self._regimen.metric)
        frozen = self._learner.frozen_vectors(params, plan.dataset.splits["train"], self._mesh)
        if plan.has_trial:
            self._try_out(params | (frozen.head(for_trial=True) if frozen else {}), progress)
        if frozen:
            params |= frozen.head()
            scores, best = self._evaluate(params, 0, best)
            progress.linear_head |= figures(scores)
            if scores:
                say(f"held out, a linear head on the frozen model: {describe_metrics(scores)}")
        return Standing(*self._first_state(params), progress, best)

    def restore(self) -> Standing:
        done, best = self._folder.last_step, Best(self._regimen.metric)
        say(f"Resuming from step {done:,}.")
        layout = self._layout._replace(params=layout_of(self._learner.shapes, self._mesh))
        state, notes, better = self._checkpoints.restore(done, layout)
        if (noted := notes.pop("best"))["scores"]:
            best = best.considering(noted["step"], noted["scores"], better or state.params)
        params, widen = self._learner.narrowing.narrow(state.params)
        self._started -= notes["wall_seconds"]
        state = state._replace(params=place(params, self._mesh))
        return Standing(state, widen, Progress(**notes), best)

    def train(self, standing: Standing) -> Standing:
        """Until the last step, or until `train.patience` has run out."""
        regimen, (state, widen, progress, best) = self._regimen, standing
        with ExitStack() as outlets:
            writers = self._open_writers(outlets, progress.step)
            self._finish_compiling(standing)
            if best.is_stale(progress.step, regimen):
                return standing
            journal = Journal(progress, writers, regimen.steps, self._plan.peak_tokens_per_second)
            loop = train_loop(self.step, state, self._traced_batches(outlets), regimen, journal)
            for pause in outlets.enter_context(closing(loop)):
                state, scores = pause.state, dict[str, Any]()
                if pause.evaluating:
                    scores, best = self._evaluate(widen(state.params), pause.step, best)
                if pause.logging or pause.evaluating:
                    journal.log(scores)
                is_stale = pause.evaluating and best.is_stale(pause.step, regimen)
                if pause.saving or pause.signal or is_stale:
                    self._save_checkpoint(Standing(state, widen, progress, best), writers)
                if is_stale:
                    break
                if pause.signal:
                    raise Interrupted(pause.signal, pause.step)
        return Standing(state, widen, progress, best)

    def step(self, state: State, batch: Batch, done: int, signal: int) -> tuple[State, Report]:
        compiled = self._compiling[0].result()
        seed, rate = self._regimen.seed, self._regimen.rate_after(done)
        return compiled(state, batch, seed, done, rate, self._signals(signal))

    def outcome(self, standing: Standing) -> tuple[Progress, Best]:
        """What is left of a run without its state. The parameters are the last, if none is best."""
        state, widen, progress, best = standing
        if progress.step < self._regimen.steps:
            say(f"Stopped early: {best.metric} has not improved since step {best.step:,}.")
        self._checkpoints.wait()  # Its copies and the export's would add up.
        return progress, dataclasses.replace(
            best, params=best.params or to_host(widen(state.params))
        )

    def save_model(self, progress: Progress, best: Best) -> dict[str, Any]:
        """Saves the best parameters, and returns their scores."""
        plan, folder, params = self._plan, self._folder, best.params or {}
        hardware.release_memory()
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
            raise Diverged("Some parameters are not finite")
        held_out = best.scores or progress.trial
        model = Bundle(plan.config, plan.head, params, {"eval": held_out}).calibrated()
        scores: dict[str, Any] = {"best_step": best.step} if best.scores else {}
        if held_out:
            scores["eval"] = self._scoring.report_held_out(held_out, progress.linear_head)
        if "test" in plan.dataset.splits:
            scores["test"] = self._scoring.test(model)
        history = plan.origin() | {"steps": progress.step, "tokens": progress.tokens} | scores
        if hosts.is_leader():
            self._confirm_claim()
            replaced = folder.replaced / f"step-{optional_json(folder.summary).get('steps', 0)}"
            with whole_folder(folder.model, replaced=replaced) as draft:
                dataclasses.replace(model, history=history).write(draft)
        return scores

    def summarize(self, progress: Progress, scores: dict[str, Any]) -> dict[str, Any]:
        timing = {
            "steps": progress.step,
            "tokens": progress.tokens,
            "tokens_per_second": progress.tokens_per_second,
            "wall_seconds": time.time() - self._started,
        }
        return timing | self._plan.facts() | scores

    def _first_state(self, params: Params) -> tuple[State, Widen]:
        params, widen = self._learner.narrowing.narrow(params)
        return initial_state(params, self._learner.optimizer, self._mesh), widen

    def _try_out(self, params: Params, progress: Progress) -> None:
        """The same run without the held-out inputs. Its scores stand for the saved model's."""
        say("Trial run, without the held-out inputs...")
        if self._plan.objective.linear_start:
            progress.linear_head = figures(self._scoring.held_out(params).scores)
        state, widen = self._first_state(jax.tree.map(np.copy, params))  # Steps overwrite theirs.
        for done, batch in enumerate(self._read_batches(for_trial=True)):
            state, _ = self.step(state, batch, done, 0)
        found = self._scoring.held_out(widen(state.params))
        progress.trial = found.scores
        self._note_mistakes(found, self._regimen.steps)

    def _read_batches(self, for_trial: bool = False) -> Iterator[Batch]:
        plan, regimen = self._plan, self._regimen
        shards, steps = plan.dataset.splits["train"], range(self._folder.last_step, regimen.steps)
        own = own_rows(self._mesh, plan.padded_rows)
        batches = training_batches(shards, plan.batching, regimen.seed, steps, own)
        batches = map(without_held_out, batches) if for_trial else batches
        narrowed = map(self._learner.narrowing.batch, batches)
        placed = (place_own_rows(batch, self._mesh) for batch in narrowed)
        if hardware.steps_ahead():
            return prefetch(placed)
        # On a CPU a thread would only take a core from the step, which can read NumPy's memory.
        return placed if jax.process_count() > 1 else narrowed

    def _traced_batches(self, outlets: ExitStack) -> Iterator[Batch]:
        if not (self._regimen.profile and hosts.is_leader()):
            return self._batches
        tracing = traced(self._batches, self._regimen.profile, self._folder.profile)
        return outlets.enter_context(closing(tracing))

    def _open_writers(self, outlets: ExitStack, done: int) -> Writers | None:
        if not hosts.is_leader():
            return None
        metrics, board = self._folder.metrics, self._folder.tensorboard
        return outlets.enter_context(Writers(metrics, board, done, self._regimen.steps))

    def _finish_compiling(self, standing: Standing) -> None:
        if self._scoring.chooses_steps and not standing.best.scores:
            self._scoring.prepare(standing.widen(standing.state.params))
        for compiling in self._compiling:
            compiling.result()
        hardware.release_memory()

    def _evaluate(self, params: Params, step: int, best: Best) -> tuple[dict[str, Any], Best]:
        if not self._scoring.chooses_steps:
            return {}, best
        found = self._scoring.held_out(params)
        best = best.considering(step, found.scores, params)
        if best.step == step:
            self._note_mistakes(found, step)
        return found.scores, best

    def _note_mistakes(self, found: Assessment, step: int) -> None:
        if hosts.is_leader() and self._plan.dataset.splits["eval"].inputs:
            write_json(self._folder.mistakes, {"step": step, "mistakes": found.mistakes()})

    def _save_checkpoint(self, standing: Standing, writers: Writers | None) -> None:
        state, widen, progress, best = standing
        self._confirm_claim()
        if writers:  # A resumed run must find every line up to its checkpoint.
            writers.flush()
        hardware.release_memory()
        whole = state._replace(params=place(widen(state.params), self._mesh))
        notes = dataclasses.asdict(progress) | {"wall_seconds": time.time() - self._started}
        notes["best"] = {"step": best.step, "scores": best.scores}
        better = best.params if best.step < progress.step else None
        self._checkpoints.save(progress.step, whole, notes, better)

    @contextmanager
    def _explaining_memory(self) -> Iterator[None]:
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            rows = self._plan.rows_per_pass
            remedy = "--config.train.remat=true, or mesh.fsdp on more devices"
            if rows > 1:
                remedy = f"--config.train.accumulation={2 * self._learner.accumulation}"
            raise UserError(
                f"A pass of {rows:,} rows does not fit in a device's memory. Add {remedy}. "
                "The result stays the same."
            ) from None
