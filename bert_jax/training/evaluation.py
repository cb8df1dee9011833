"""Metrics over a whole split, in which every example counts once."""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding

from bert_jax.batch import Batch
from bert_jax.data.packing import unpack
from bert_jax.data.pipeline import evaluation_batches, prefetch
from bert_jax.data.shards import Shards
from bert_jax.model.bert import Bert, Params, run
from bert_jax.model.noise import RowKeys
from bert_jax.tasks.protocol import Outcome, Tally, Task
from bert_jax.training.hardware import compiler_options
from bert_jax.training.sharding import ROWS, WHOLE, per_device, place, total

_SEED = 20_181_011  # The masks of evaluation are the same in every run.


class Evaluator:
    def __init__(self, task: Task, bert: Bert, mesh: Mesh, rows_per_device: int) -> None:
        self._mesh, self._rows_per_device = mesh, rows_per_device
        self._task = task
        self._forward = jax.jit(
            partial(_forward, bert, mesh),
            static_argnums=0,
            out_shardings=NamedSharding(mesh, WHOLE),
            compiler_options=compiler_options(),
        )

    def prepare(self, params: Params, shards: Shards) -> None:
        """Compiles and imports what a first call would."""
        next(self._outcomes(params, shards))
        for library in self._task.scores_with:
            importlib.import_module(library)

    def __call__(self, params: Params, shards: Shards) -> dict[str, Any]:
        tallies, results = [], []
        for batch, (*sums, outputs) in self._outcomes(params, shards):
            tallies.append(sums)
            results += [(batch, outputs)] if outputs else []
        losses, measures = jax.tree.map(lambda *values: np.sum(values, dtype=np.float64), *tallies)
        scores = self._task.score(shards.inputs, unpack(results)) if results else {}
        examples = len(shards.inputs) or shards.audit["examples"]
        return loss_means(losses) | means(measures) | {"examples": examples} | scores

    def _outcomes(self, params: Params, shards: Shards) -> Iterator[tuple[Batch, Outcome]]:
        task, devices = self._task.for_split(shards), self._mesh.size
        rows = devices * min(self._rows_per_device, -(-sum(shards.sizes) // devices))
        for number, batch in enumerate(prefetch(evaluation_batches(shards, rows))):
            inputs = place((batch, np.arange(rows) + number * rows), self._mesh, ROWS)
            yield batch, jax.device_get(self._forward(task, params, *inputs))


def means(tallies: dict[str, Tally]) -> dict[str, float]:
    """A tally that counted nothing has no mean, and is left out."""
    return {name: float(total / weight) for name, (total, weight) in tallies.items() if weight}


def loss_means(losses: dict[str, Tally]) -> dict[str, float]:
    parts = means(losses)
    return {"loss": sum(parts.values())} | parts


def _forward(bert: Bert, mesh: Mesh, task: Task, *inputs: Any) -> Outcome:
    def forward(params: Params, batch: Batch, rows: Array) -> tuple:
        *sums, outputs = run(
            bert, params, task.forward, batch, RowKeys.create(_SEED, 0, rows), False
        )
        return *total(sums, mesh), outputs

    return Outcome(*per_device(forward, mesh, (WHOLE, ROWS, ROWS), (WHOLE, WHOLE, ROWS))(*inputs))
