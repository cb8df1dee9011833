"""Metrics over a whole split, in which every example counts once."""

import heapq
import importlib
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding

from bert_jax.batch import Batch
from bert_jax.devices.hardware import compiler_options
from bert_jax.devices.sharding import ROWS, WHOLE, per_device, place, total
from bert_jax.errors import Diverged
from bert_jax.model.bert import Bert, Params, run
from bert_jax.model.noise import RowKeys
from bert_jax.rows.packing import unpack
from bert_jax.rows.pipeline import evaluation_batches, prefetch
from bert_jax.rows.shards import Shards
from bert_jax.tasks.common.objective import (
    EncoderObjective,
    Objective,
    Outcome,
    Tally,
    VectorObjective,
)
from bert_jax.tasks.common.scorer import Scorer

_SEED = 20_181_011  # The masks of evaluation are the same in every run.
_SHOWN_MISTAKES, _SHOWN_CHARACTERS = 50, 2000


Forward = Callable[[Any, Params, Batch, RowKeys], Outcome]  # given an objective of its kind


class Assessment(NamedTuple):
    scores: dict[str, Any]
    mistakes: Callable[[], list[dict[str, Any]]]  # the worst, found only if asked for


class Evaluator:
    def __init__(
        self, objective: Objective, forward: Forward, mesh: Mesh, rows_per_device: int
    ) -> None:
        self._mesh, self._rows_per_device = mesh, rows_per_device
        self._objective = objective
        self._forward = jax.jit(
            partial(_on_devices, forward, mesh),
            static_argnums=0,
            out_shardings=NamedSharding(mesh, WHOLE),
            compiler_options=compiler_options(),
        )

    def prepare(self, params: Params, scorer: Scorer) -> None:
        """Compiles and imports what a first call would."""
        next(self._outcomes(params, scorer.shards))
        for library in scorer.libraries:
            importlib.import_module(library)

    def __call__(self, params: Params, scorer: Scorer, calibrating: bool = False) -> Assessment:
        """With `calibrating`, the scores are those that a temperature fitted to them gives."""
        shards = scorer.shards
        tallies, results = [], []
        for batch, (*sums, outputs) in self._outcomes(params, shards):
            tallies.append(sums)
            results += [(batch, outputs)] if outputs else []
        losses, measures = jax.tree.map(lambda *values: np.sum(values, dtype=np.float64), *tallies)
        scores = loss_means(losses) | means(measures)
        if not math.isfinite(scores["loss"]):
            raise Diverged(f"The held-out loss is {scores['loss']}")
        scores["examples"] = len(shards.inputs) or shards.audit["examples"]
        if not results:
            return Assessment(scores, list)
        outputs = unpack(results)
        if calibrating and (found := scorer.calibrated(outputs)):
            scorer, outputs = found.scorer, found.outputs
            scores |= {"loss": found.loss, "temperature": found.temperature}
        predicted = scorer.predicted(outputs)
        mistakes = partial(_worst_mistakes, scorer, predicted)
        return Assessment(scores | scorer.score(predicted), mistakes)

    def rows_for(self, shards: Shards) -> int:
        """In each batch."""
        devices = self._mesh.size
        return devices * min(self._rows_per_device, -(-sum(shards.sizes) // devices))

    def outcomes(
        self, params: Params, shards: Shards, batches: Iterable[Batch]
    ) -> Iterator[tuple[Batch, Outcome]]:
        objective = self._objective.for_split(shards)
        for number, batch in enumerate(prefetch(batches)):
            inputs = place((batch, np.arange(batch.rows) + number * batch.rows), self._mesh, ROWS)
            yield batch, jax.device_get(self._forward(objective, params, *inputs))

    def _outcomes(self, params: Params, shards: Shards) -> Iterator[tuple[Batch, Outcome]]:
        return self.outcomes(params, shards, evaluation_batches(shards, self.rows_for(shards)))


def means(tallies: dict[str, Tally]) -> dict[str, float]:
    """A tally that counted nothing has no mean, and is left out."""
    return {name: float(total / weight) for name, (total, weight) in tallies.items() if weight}


def loss_means(losses: dict[str, Tally]) -> dict[str, float]:
    parts = means(losses)
    return {"loss": sum(parts.values())} | parts


def _worst_mistakes(scorer: Scorer, predicted: Any) -> list[dict[str, Any]]:
    wrong = (
        pair
        for pair in zip(scorer.mistakes(predicted), scorer.inputs, strict=False)
        if pair[0].severity
    )
    worst = []
    for mistake, item in heapq.nlargest(_SHOWN_MISTAKES, wrong, lambda pair: pair[0].severity):
        texts = {"where": item.where, "text": item.text, "pair": item.pair} | mistake._asdict()
        worst.append(
            {key: x[:_SHOWN_CHARACTERS] if isinstance(x, str) else x for key, x in texts.items()}
        )
    return worst


def through_encoder(
    bert: Bert, objective: EncoderObjective, params: Params, batch: Batch, keys: RowKeys
) -> Outcome:
    return run(bert, params, objective.forward, batch, keys, False)


def through_vectors(
    objective: VectorObjective, params: Params, batch: Batch, keys: RowKeys
) -> Outcome:
    return Outcome(objective.losses(params, batch, keys), {})


def _on_devices(forward: Forward, mesh: Mesh, objective: Objective, *inputs: Any) -> Outcome:
    def own_rows(params: Params, batch: Batch, rows: Array) -> tuple:
        *sums, outputs = forward(objective, params, batch, RowKeys.create(_SEED, 0, rows))
        return *total(sums, mesh), outputs

    return Outcome(*per_device(own_rows, mesh, (WHOLE, ROWS, ROWS), (WHOLE, WHOLE, ROWS))(*inputs))
