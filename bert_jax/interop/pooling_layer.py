"""Mean pooling inside a stock BERT classifier, which reads only the [CLS] token.

The export gets one more layer. Its attention is even over the text, and adds a large multiple of
the mean of all tokens to [CLS]. Its feed-forward part is zero, and its norms only standardise.
"""

import jax
import numpy as np

from bert_jax.model.bert import Params
from bert_jax.model.pooling import MEAN_WEIGHT


def with_pooling_layer(params: Params, depth: int) -> Params:
    encoder = params["encoder"]
    return params | {"encoder": encoder | {f"layer_{depth}": _like(encoder["layer_0"])}}


def without_pooling_layer(params: Params, depth: int) -> Params | None:
    """None if the last of `depth` layers is not that one, as after training elsewhere."""
    encoder = dict(params["encoder"])
    last = encoder.pop(f"layer_{depth - 1}")
    is_intact = jax.tree.all(jax.tree.map(np.array_equal, last, _like(last)))
    return params | {"encoder": encoder} if is_intact else None


def _like(other: Params) -> Params:
    layer = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), other)
    np.fill_diagonal(layer["value"]["kernel"], 1)
    np.fill_diagonal(layer["attention_output"]["kernel"], MEAN_WEIGHT)
    for norm in ("attention_norm", "output_norm"):
        layer[norm]["scale"][:] = 1
    return layer
