"""Training only the rows of the token table that the data uses.

The others get no gradient, yet updating them would be most of a small or multilingual model's
step. They keep their values, without weight decay.
"""

import dataclasses

import numpy as np

from bert_jax.batch import Batch
from bert_jax.devices.sharding import to_host
from bert_jax.model.bert import Bert, Params, by_path, from_paths

_TABLE = "encoder/embeddings/tokens"


class Narrowing:
    def __init__(self, used: np.ndarray | None) -> None:
        """`used` says for each row of the table whether it can get a gradient, unless all can."""
        used = np.zeros(0, bool) if used is None else used
        self._idle, self._rows = used.all(), np.flatnonzero(used)
        # Sizes in steps of 512 let similar runs share a compiled program.
        size = min(len(used), -(-len(self._rows) // 512) * 512)
        # Unused rows fill the table up, in the places where stored optimizer states have them.
        is_held = np.isin(np.arange(len(used)), np.argsort(~used, kind="stable")[:size])
        self._size, self._ids = size, np.where(is_held, is_held.cumsum() - 1, 0).astype(np.int32)
        self._whole: np.ndarray | None = None

    def bert(self, bert: Bert) -> Bert:
        size = bert.config.vocab_size if self._idle else self._size
        return bert.clone(config=dataclasses.replace(bert.config, vocab_size=size))

    def batch(self, batch: Batch) -> Batch:
        return batch if self._idle else batch._replace(ids=self._ids[batch.ids])

    def shapes(self, shapes: Params) -> Params:
        if self._idle:
            return shapes
        table = by_path(shapes)[_TABLE]
        return _with_table(shapes, table.update(shape=(self._size, table.shape[1])))

    def narrow(self, params: Params) -> Params:
        """Remembers the whole table, for `widen`."""
        if self._idle:
            return params
        self._whole = whole = to_host(by_path(params)[_TABLE])
        table = np.zeros((self._size, whole.shape[1]), whole.dtype)
        table[self._ids[self._rows]] = whole[self._rows]
        return _with_table(params, table)

    def widen(self, params: Params) -> Params:
        if self._whole is None:
            return params
        table = self._whole.copy()
        table[self._rows] = to_host(by_path(params)[_TABLE])[self._ids[self._rows]]
        return _with_table(params, table)


def _with_table(params: Params, table: object) -> Params:
    return from_paths(by_path(params) | {_TABLE: table})
