"""Documents become packed rows of bare sentences, without special tokens."""

from collections.abc import Sequence

import numpy as np

from bert_jax.batch import Examples
from bert_jax.rows.packing import pack
from bert_jax.rows.sentences import split_sentences
from bert_jax.rows.shards import Chunk
from bert_jax.rows.windows import windows
from bert_jax.text.tokenizer import Tokenizer


def sentence_rows(tokenizer: Tokenizer, row_length: int, documents: Sequence[str]) -> Chunk:
    """A sentence that is longer than a row is cut into parts."""
    ids, lengths = tokenizer.encode_ids(
        [part for text in documents for part in split_sentences(text)]
    )
    lengths = np.diff(windows(lengths[lengths > 0], row_length, 0).spans)[:, 0]
    rows = pack(Examples(ids, lengths, lengths, {}, {}), row_length)
    return Chunk(rows, {"documents": len(documents)})
