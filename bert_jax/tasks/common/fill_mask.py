"""A masked language model at work: the likeliest tokens for each [MASK]."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import jax
import numpy as np

from bert_jax.batch import Batch, Outputs
from bert_jax.model.bert import Bert
from bert_jax.readers.inputs import Input, require_alignable
from bert_jax.rows.packing import frame
from bert_jax.tasks.common.head import Features, Head


@dataclass(frozen=True)
class FillMask(Head):
    top_k: int = 5

    def cost(self, item: Input) -> int:
        candidates = self.top_k * item.text.count(self.tokenizer.mask_token)
        return max(item.cost, 4 * candidates)

    def featurize(self, inputs: Sequence[Input]) -> Features:
        """An example for each mask, with as much of the text around it as fits."""
        require_alignable(inputs)
        tokenizer, room = self.tokenizer, self.max_length - 2
        encodings = tokenizer.encode_batch([item.text for item in inputs], placeholders=True)
        lengths = np.array([len(encoding) for encoding in encodings], int)
        ids = np.array([token for encoding in encodings for token in encoding.ids], np.int32)
        masks = np.flatnonzero(ids == tokenizer.mask_id)
        owners = np.searchsorted(lengths.cumsum(), masks, side="right")
        ends = lengths.cumsum()[owners]
        starts = np.maximum(np.minimum(masks - room // 2, ends - room), ends - lengths[owners])
        windows = np.stack([starts, np.minimum(starts + room, ends)], axis=1)
        examples = frame(ids, windows, None, tokenizer)
        examples.example_labels["mask"] = (masks - starts + 1).astype(np.int32)
        return Features(examples, np.bincount(owners, minlength=len(inputs)))

    def infer(self, bert: Bert, batch: Batch) -> Outputs:
        states = bert.encoder(batch, read=batch.starts + batch.example_labels["mask"])[-1]
        chances = jax.nn.softmax(bert.masked_lm.logits(states, bert.token_table))
        size = self.tokenizer.vocab_size  # The table may have spare rows.
        scores, ids = jax.lax.top_k(chances[..., :size], min(self.top_k, size))
        return Outputs({}, {"scores": scores, "ids": ids})

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        ids, scores = (outputs.per_example[name].tolist() for name in ("ids", "scores"))
        masks = (
            [
                {"token": self.tokenizer.id_to_token(token), "id": token, "score": score}
                for token, score in zip(*candidates, strict=True)
            ]
            for candidates in zip(ids, scores, strict=True)
        )
        return [{"masks": list(islice(masks, count))} for count in features.notes]
