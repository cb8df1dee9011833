"""The encoder with its heads, and how to run a function of them on parameters."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from bert_jax.batch import Batch
from bert_jax.model.config import ModelConfig
from bert_jax.model.encoder import Encoder
from bert_jax.model.heads import Classifier, MaskedLM, Pooler
from bert_jax.model.layers import Block, Kernels

Params = dict[str, Any]
Result = TypeVar("Result")
_TRAINING_HEADS = ("masked_lm", "next_sentence", "contexts")


class Bert(Block):
    """Only the parts that a task calls have parameters."""

    def setup(self) -> None:
        self.encoder = Encoder(self.config, self.kernels)
        self.pooler = Pooler(self.config, self.kernels)
        self.masked_lm = MaskedLM(self.config, self.kernels)
        self.next_sentence = Classifier(self.config, self.kernels)
        self.classifier = Classifier(self.config, self.kernels)
        self.answer = Classifier(self.config, self.kernels)

    @property
    def params(self) -> Params:
        return dict(self.variables["params"])

    @property
    def token_table(self) -> Array:
        return self.encoder.variables["params"]["embeddings"]["tokens"]


def run(bert: Bert, params: Params, function: Callable[..., Result], *inputs: Any) -> Result:
    """`function(bert, *inputs)` with the parameters bound."""
    result: Any = bert.apply({"params": params}, *inputs, method=_plain(function))
    return result


def parameter_shapes(config: ModelConfig, function: Callable[[Bert, Batch], Any]) -> Params:
    """The shapes of the parameters that `function` uses."""

    def initialize(batch: Batch) -> Params:
        bert = Bert(config, Kernels())
        return dict(bert.init(jax.random.key(0), batch, method=_plain(function))["params"])

    lengths = np.ones((1, 1), np.int32)
    return jax.eval_shape(initialize, Batch(np.zeros((1, 8), np.int32), lengths, lengths, {}, {}))


def by_path(params: Params) -> dict[str, Any]:
    """Leaves by names such as `encoder/layer_0/query/kernel`."""
    return flatten_dict(params, sep="/")


def from_paths(leaves: dict[str, Any]) -> Params:
    return unflatten_dict(leaves, sep="/")


def count_parameters(params: Params) -> int:
    """Without the pretraining heads, as published sizes are."""
    parts = [params[name] for name in params if name not in _TRAINING_HEADS]
    return sum(leaf.size for leaf in jax.tree.leaves(parts))


def _plain(function: Callable[..., Result]) -> Callable[..., Result]:
    """Flax would unbind a method from its object."""
    return lambda *arguments: function(*arguments)
