"""Training only the rows of the token table that the data uses.

The others get no gradient, yet updating them would be most of a small or multilingual model's
step. They keep their values, without weight decay.
"""

import dataclasses

import numpy as np

from bert_jax.batch import Batch
from bert_jax.model.bert import Bert, Params, by_path, from_paths
from bert_jax.training.sharding import to_host

_TABLE = "encoder/embeddings/tokens"


class Narrowing:
    def __init__(self, used: np.ndarray | None) -> None:
        """`used` says for each row of the table whether it can get a gradient, unless all can."""
        used = np.zeros(0, bool) if used is None else used
        # Sizes in steps of 512 let similar runs share a compiled program.
        size = min(len(used), -(-int(used.sum()) // 512) * 512)
        self._idle = size == len(used)
        self._rows = np.sort(np.argsort(~used, kind="stable")[:size])
        self._ids = np.zeros(len(used), np.int32)
        self._ids[self._rows] = np.arange(size)
        self._whole: np.ndarray | None = None

    def bert(self, bert: Bert) -> Bert:
        size = bert.config.vocab_size if self._idle else len(self._rows)
        return bert.clone(config=dataclasses.replace(bert.config, vocab_size=size))

    def batch(self, batch: Batch) -> Batch:
        return batch if self._idle else batch._replace(ids=self._ids[batch.ids])

    def shapes(self, shapes: Params) -> Params:
        if self._idle:
            return shapes
        table = by_path(shapes)[_TABLE]
        return _with_table(shapes, table.update(shape=(len(self._rows), table.shape[1])))

    def narrow(self, params: Params) -> Params:
        """Remembers the whole table, for `widen`."""
        if self._idle:
            return params
        self._whole = whole = to_host(by_path(params)[_TABLE])
        return _with_table(params, whole[self._rows])

    def widen(self, params: Params) -> Params:
        if self._whole is None:
            return params
        table = self._whole.copy()
        table[self._rows] = to_host(by_path(params)[_TABLE])
        return _with_table(params, table)


def _with_table(params: Params, table: object) -> Params:
    return from_paths(by_path(params) | {_TABLE: table})
