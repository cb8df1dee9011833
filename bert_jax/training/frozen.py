"""What the encoder makes of the training data before it has learned, to fit a head to."""

import math
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh

from bert_jax.batch import Batch, Outputs
from bert_jax.devices.hardware import inference_rows
from bert_jax.devices.hosts import from_leader
from bert_jax.devices.sharding import place
from bert_jax.model.bert import Bert, Params, by_path, from_paths, run
from bert_jax.model.noise import RowKeys
from bert_jax.rows.order import Batching
from bert_jax.rows.packing import HELD_OUT
from bert_jax.rows.pipeline import training_batches
from bert_jax.rows.shards import Shards
from bert_jax.tasks.common.linear_start import LinearStart
from bert_jax.tasks.common.objective import Objective, Outcome
from bert_jax.training.evaluation import Evaluator


class FrozenVectors(NamedTuple):
    start: LinearStart
    vectors: np.ndarray
    targets: np.ndarray
    held_out: np.ndarray

    def head(self, for_trial: bool = False) -> Params:
        """All hosts must call this together. They get the same weights, whatever their CPUs."""
        used = ~self.held_out if for_trial else slice(None)
        parts = by_path(self.start.fitted(self.vectors[used], self.targets[used]))
        return from_paths({path: from_leader(array) for path, array in parts.items()})


def frozen_vectors(
    objective: Objective, bert: Bert, params: Params, train: Shards, mesh: Mesh, seed: int
) -> FrozenVectors | None:
    """Of a random sample of the rows, unless the objective has no linear start."""
    if not (start := objective.linear_start):
        return None

    def forward(_: Any, params: Params, batch: Batch, keys: RowKeys) -> Outcome:
        return Outcome({}, {}, Outputs({}, {"vectors": run(bert, params, start.vectors, batch)}))

    evaluator = Evaluator(objective, forward, mesh, inference_rows(train.row_length))
    rows = evaluator.rows_for(train)
    batching = Batching(train.row_length, train.slots, rows, 1, -(-sum(train.sizes) // rows))
    steps = math.ceil(batching.steps_per_epoch * min(1, start.examples / train.audit["examples"]))
    batches = training_batches(train, batching, seed, range(steps))
    parts = []
    for batch, outcome in evaluator.outcomes(place(params, mesh), train, batches):
        assert outcome.outputs
        chosen, targets = start.labelled(batch)
        held_out = batch.example_labels.get(HELD_OUT, np.zeros_like(batch.lengths))
        vectors = outcome.outputs.per_example["vectors"][chosen].astype(np.float32)
        parts.append((vectors, targets, start.spread(batch, held_out)[chosen] > 0))
    return FrozenVectors(start, *map(np.concatenate, zip(*parts, strict=True)))
