"""A loaded model, as Python users see it."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from bert_jax.batch import Batch
from bert_jax.bundle import Bundle, load_bundle
from bert_jax.config import DataSettings, PrecisionName
from bert_jax.model.bert import Bert, count_parameters, run
from bert_jax.preparation import read_split
from bert_jax.training import hardware
from bert_jax.training.evaluation import Evaluator
from bert_jax.training.sharding import make_mesh, replicated

_TOKENS_PER_PASS = 4096


def load(model: str | Path, precision: PrecisionName = "auto") -> "Model":
    hardware.tune_process()
    return Model(load_bundle(model), precision)


class Model:
    def __init__(self, bundle: Bundle, precision: PrecisionName = "auto") -> None:
        self._bundle, self._mesh = bundle, make_mesh()
        self._bert = Bert(bundle.config, hardware.choose_kernels(bundle.config, precision))
        self._params = jax.device_put(bundle.params, replicated(self._mesh))
        self.tokenizer = bundle.task.tokenizer
        self.num_parameters = count_parameters(bundle.params)

    def evaluate(self, source: str | Path, data: DataSettings | None = None) -> dict[str, Any]:
        task = self._bundle.task
        shards = read_split(task, str(source), data or DataSettings())
        rows = max(1, _TOKENS_PER_PASS // shards.row_length)
        return Evaluator(task, self._bert, self._mesh, rows)(self._params, shards)

    def fill_mask(self, texts: list[str]) -> list[list[str]]:
        """The likeliest token for each mask of each text."""
        filled = []
        for text in texts:
            ids = np.array([self.tokenizer.encode(text, placeholders=True).ids])
            lengths = np.array([[ids.size]])
            batch = Batch(ids, lengths, lengths, {}, {})
            logits = jax.jit(lambda params, batch: run(self._bert, params, _logits, batch))
            best = np.argmax(logits(self._params, batch), -1)[ids == self.tokenizer.mask_id]
            filled.append([self.tokenizer.id_to_token(token) for token in best])
        return filled


def _logits(bert: Bert, batch: Batch) -> jax.Array:
    return bert.masked_lm.logits(bert.encoder(batch)[-1], bert.token_table)
