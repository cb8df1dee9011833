"""Training only the rows of the token table that the data uses.

The others get no gradient, yet updating them would be most of a small or multilingual model's
step. They keep their values, without weight decay.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bert_jax.batch import Batch
from bert_jax.devices.sharding import to_host
from bert_jax.model.bert import Bert, Params, by_path, from_paths

_TABLE = "encoder/embeddings/tokens"
Widen = Callable[[Params], Params]  # from narrowed parameters to the whole model's


class Narrowing(NamedTuple):
    size: int  # of the narrow table; 0 keeps the whole one
    used: np.ndarray  # the ids whose rows are trained
    places: np.ndarray  # for each id, its row in the narrow table

    @classmethod
    def to(cls, is_used: np.ndarray | None) -> "Narrowing":
        """`is_used` says for each id whether its row can get a gradient, unless all can."""
        if is_used is None or is_used.all():
            return cls(0, np.zeros(0, int), np.zeros(0, int))
        # Sizes in steps of 512 let similar runs share a compiled program.
        size = min(len(is_used), -(-int(is_used.sum()) // 512) * 512)
        # Unused rows fill the table up, in the places where stored optimizer states have them.
        is_held = np.isin(np.arange(len(is_used)), np.argsort(~is_used, kind="stable")[:size])
        places = np.where(is_held, is_held.cumsum() - 1, 0).astype(np.int32)
        return cls(size, np.flatnonzero(is_used), places)

    def bert(self, bert: Bert) -> Bert:
        size = self.size or bert.config.vocab_size
        return bert.clone(config=dataclasses.replace(bert.config, vocab_size=size))

    def batch(self, batch: Batch) -> Batch:
        return batch._replace(ids=self.places[batch.ids]) if self.size else batch

    def shapes(self, shapes: Params) -> Params:
        if not self.size:
            return shapes
        table = by_path(shapes)[_TABLE]
        return _with_table(shapes, table.update(shape=(self.size, table.shape[1])))

    def narrow(self, params: Params) -> tuple[Params, Widen]:
        """The parameters to train, and the way back."""
        if not self.size:
            return params, lambda trained: trained
        whole, places = to_host(by_path(params)[_TABLE]), self.places[self.used]

        def widen(trained: Params) -> Params:
            table = whole.copy()
            table[self.used] = to_host(by_path(trained)[_TABLE])[places]
            return _with_table(trained, table)

        narrow = np.zeros((self.size, whole.shape[1]), whole.dtype)
        narrow[places] = whole[self.used]
        return _with_table(params, narrow), widen


def _with_table(params: Params, table: object) -> Params:
    return from_paths(by_path(params) | {_TABLE: table})
