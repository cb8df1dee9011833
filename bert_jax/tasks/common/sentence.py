"""A linear layer on one pooled vector for each text or pair, as `classify` and `regress` have."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch, Outputs
from bert_jax.config import HeadSettings, Keep, PoolingName, Settings
from bert_jax.interop.huggingface import NO_HEAD
from bert_jax.interop.pooling_layer import with_pooling_layer, without_pooling_layer
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.linear_fit import softmax_loss
from bert_jax.model.noise import RowKeys
from bert_jax.model.pooling import pool, pool_as_layer
from bert_jax.readers.inputs import Input
from bert_jax.rows.truncation import encode_inputs
from bert_jax.tasks.cards.sentence import POOLING_LAYER_NOTE, SentenceUsage
from bert_jax.tasks.common.export import Export, is_class
from bert_jax.tasks.common.head import Features, Head
from bert_jax.tasks.common.linear import OutputLayer
from bert_jax.tasks.common.linear_start import LinearStart, straight_pooler
from bert_jax.tasks.common.vectors import choose_layers
from bert_jax.tasks.labels.classes import label_config
from bert_jax.text.tokenizer import Tokenizer

LENGTHS = 128, 256, 512
_STOCK = "ForSequenceClassification"
_POOLING_FIELDS = "pooling", "layers", "pooling_layer"
_IDENTITY = "torch.nn.modules.linear.Identity"


@dataclass(frozen=True)
class SentenceHead(Head, ABC):
    output: OutputLayer = OutputLayer()
    pooling: PoolingName = "cls"
    layers: int = 1
    keep: Keep = "head"
    pooling_layer: bool = False  # whether its mean is the one that a stock class can compute
    # Only an imported cross-encoder has these.
    prompt: str = ""
    sigmoid: bool = False

    @property
    @abstractmethod
    def output_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def targets(self, inputs: Sequence[Input]) -> np.ndarray: ...

    @abstractmethod
    def outputs(self, logits: Array) -> Outputs: ...

    @property
    def width(self) -> int:
        return len(self.output_names)

    @property
    def is_stock(self) -> bool:
        return self.pooling_layer or (self.pooling == "cls" and self.layers == 1)

    @property
    def spare_parts(self) -> tuple[str, ...]:
        return () if self.is_stock else ("pooler",)

    def configured(self, keys: HeadSettings) -> Self:
        output = OutputLayer(keys.dropout)
        return replace(self, output=output, pooling=keys.pooling or "cls", layers=keys.layers)

    @abstractmethod
    def shared_outputs(self, earlier: Head) -> dict[int, int]:
        """For each output that an earlier head has too, its place here and its place there."""

    def continues(self, earlier: Head) -> bool:
        """Whether it can keep the weights of some of an earlier head's outputs."""
        if not isinstance(earlier, SentenceHead) or not self.shared_outputs(earlier):
            return False
        return all(getattr(self, name) == getattr(earlier, name) for name in _POOLING_FIELDS)

    def following(self, earlier: Head, config: ModelConfig, settings: Settings) -> Self:
        """With the pooling that suits `init_from`, unless the user chose one."""
        if settings.head.pooling or self.layers > 1:
            return self
        by_mean = replace(self, pooling="mean", pooling_layer=True)
        if by_mean.continues(earlier):
            return by_mean
        # ALBERT's layers share their weights, so none of them can be made to pool.
        is_free = settings.is_quick and not config.is_albert and not self.continues(earlier)
        return by_mean if is_free else self

    @property
    def reads_pairs(self) -> bool:
        return True

    def cost(self, item: Input) -> int:
        return max(item.cost, 2 * self.width)

    def featurize(self, inputs: Sequence[Input]) -> Features:
        self.require_pairs(inputs)
        examples, cut = encode_inputs(
            inputs, self.tokenizer, self.max_length, self.keep, self.prompt
        )
        if inputs[0].label is not None:
            examples.example_labels["target"] = self.targets(inputs)
        return Features(examples, cut=cut)

    def vectors(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
        if self.pooling_layer:
            return pool_as_layer(bert, batch, keys)
        layers = choose_layers(self.layers, bert.config.num_hidden_layers)
        return pool(bert, batch, self.pooling, layers, keys)

    def logits(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
        vectors = self.vectors(bert, batch, keys)
        vectors = bert.pooler(vectors) if self.is_stock else vectors
        logits = self.output.logits(bert, vectors, self.width, keys)
        return jax.nn.sigmoid(logits) if self.sigmoid else logits

    def infer(self, bert: Bert, batch: Batch) -> Outputs:
        return self.outputs(self.logits(bert, batch, None))

    def use_every_part(self, bert: Bert, batch: Batch) -> object:
        """The stock encoder that another head is exported on has a pooler."""
        return self.logits(bert, batch, None), bert.pooler(jnp.zeros((1, bert.config.hidden_size)))


@dataclass(frozen=True)
class SentenceStart(LinearStart):
    head: SentenceHead

    @property
    def examples(self) -> int:
        """Each of many classes needs its own. Otherwise the steps soon do better."""
        return min(max(1000, 150 * self.width), 30_000) if self.loss is softmax_loss else 1000

    def vectors(self, bert: Bert, batch: Batch) -> Array:
        return self.head.vectors(bert, batch, None)

    def labelled(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        used = batch.lengths > 0
        return used, batch.example_labels["target"][used]

    def spread(self, batch: Batch, values: np.ndarray) -> np.ndarray:
        return values

    def fitted(self, vectors: np.ndarray, targets: np.ndarray) -> Params:
        if not self.head.is_stock:
            return super().fitted(vectors, targets)
        pooler, pooled = straight_pooler(vectors)
        return {"pooler": pooler} | super().fitted(pooled, targets)


AnySentenceHead = TypeVar("AnySentenceHead", bound=SentenceHead)


class SentenceExport(Export[AnySentenceHead], ABC):
    @property
    @abstractmethod
    def problem_type(self) -> str: ...

    def architecture(self, params: Params) -> str:
        return _STOCK if self.head.is_stock else NO_HEAD

    def config_entries(self, config: ModelConfig) -> dict[str, Any]:
        head, dropout = self.head, self.head.output.config_entries(config)
        if not head.is_stock:
            # A stock classifier would make up a random head. No such class accepts this rate.
            return dict.fromkeys(dropout, -1.0)
        entries = dropout | label_config(head.output_names)
        if head.sigmoid:  # which `pipeline` applies to a lone output of no stated type
            return entries
        if head.takes_pairs and head.width == 1:  # CrossEncoder's default is the sigmoid.
            entries["sentence_transformers"] = {"activation_fn": _IDENTITY}
        return entries | {"problem_type": self.problem_type}

    def write(self, folder: Path, config: ModelConfig, params: Params, entries: dict) -> None:
        if self.head.pooling_layer and params:
            params = with_pooling_layer(params, depth := config.num_hidden_layers)
            config = replace(config, num_hidden_layers=depth + 1)
        super().write(folder, config, params, entries)

    def as_trained(
        self, config: ModelConfig, params: Params
    ) -> tuple[AnySentenceHead, ModelConfig, Params]:
        if not self.head.pooling_layer:
            return self.head, config, params
        if own := without_pooling_layer(params, depth := config.num_hidden_layers):
            return self.head, replace(config, num_hidden_layers=depth - 1), own
        return replace(self.head, pooling="cls", pooling_layer=False), config, params

    def tokenizer(self, config: ModelConfig) -> Tokenizer:
        length, keeps_tail = self.head.max_length, self.head.keep == "tail"
        return super().tokenizer(config).with_conventions(max_length=length, keeps_tail=keeps_tail)

    def usage(self, config: ModelConfig) -> str:
        head = self.head
        usage = SentenceUsage(
            head.tokenizer, head.max_length, head.keep, head.takes_pairs, head.prompt
        )
        if not head.is_stock:
            return usage.own_head(head.pooling, head.layers)
        lines = usage.stock_class() if head.keep == "both" else usage.pipeline()
        return f"{POOLING_LAYER_NOTE}\n{lines}" if head.pooling_layer else lines

    def as_published(self, max_length: int, prompt: str, activation: str | None) -> AnySentenceHead:
        head = replace(self.head, max_length=max_length, prompt=prompt or self.head.prompt)
        if head.tokenizer.conventions.keeps_tail:
            head = replace(head, keep="tail")
        return replace(head, sigmoid=activation == "Sigmoid") if activation else head


def is_sentence_model(values: dict[str, Any], params: Params) -> bool:
    """TF1 checkpoints name no class."""
    return "classifier" in params and (is_class(values, _STOCK) or not values.get("architectures"))
