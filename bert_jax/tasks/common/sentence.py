"""A linear head on one pooled vector for each text or pair."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch
from bert_jax.config import Keep, PoolingName, Settings
from bert_jax.interop.huggingface import NO_HEAD
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.noise import RowKeys
from bert_jax.model.pooling import pool
from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Dataset
from bert_jax.rows.truncation import encode_inputs
from bert_jax.tasks.cards.sentence import SentenceUsage
from bert_jax.tasks.common.head import Features, Head
from bert_jax.tasks.common.linear import Linear
from bert_jax.tasks.common.vectors import choose_layers
from bert_jax.text.tokenizer import Tokenizer

_STOCK = "ForSequenceClassification"
_LABEL_KEYS = ("id2label", "label2id", "problem_type")
_IDENTITY = "torch.nn.modules.linear.Identity"


@dataclass(frozen=True)
class Sentence(Linear):
    lengths = (128, 256, 512)

    pooling: PoolingName = "cls"
    layers: int = 1
    keep: Keep = "head"
    # Only an imported cross-encoder has these.
    prompt: str = ""
    sigmoid: bool = False

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of outputs."""

    @abstractmethod
    def targets(self, inputs: Sequence[Input]) -> np.ndarray: ...

    @property
    def is_stock(self) -> bool:
        return self.pooling == "cls" and self.layers == 1

    @property
    def spare_parts(self) -> tuple[str, ...]:
        return () if self.is_stock else ("pooler",)

    @classmethod
    def for_training(cls, dataset: Dataset, settings: Settings) -> Self:
        task = super().for_training(dataset, settings)
        return replace(task, pooling=settings.head.pooling, layers=settings.head.layers)

    def can_reuse(self, part: str, earlier: Head) -> bool:
        alike = isinstance(earlier, Sentence) and (earlier.pooling, earlier.layers) == (
            self.pooling,
            self.layers,
        )
        return super().can_reuse(part, earlier) and (part != "classifier" or alike)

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

    def logits(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
        layers = choose_layers(self.layers, bert.config.num_hidden_layers)
        vectors = pool(bert, batch, self.pooling, layers, keys)
        vectors = bert.pooler(vectors) if self.is_stock else vectors
        logits = bert.classifier(self.drop(vectors, bert.config, keys), self.width)
        return jax.nn.sigmoid(logits) if self.sigmoid else logits

    def use_every_part(self, bert: Bert, batch: Batch) -> object:
        """The stock encoder that another head is exported on has a pooler."""
        return self.logits(bert, batch, None), bert.pooler(jnp.zeros((1, bert.config.hidden_size)))

    @staticmethod
    def is_stock_model(values: dict[str, Any], params: Params) -> bool:
        """TF1 checkpoints name no class."""
        return "classifier" in params and "".join(values.get("architectures") or _STOCK).endswith(
            _STOCK
        )

    def architecture(self, params: Params) -> str:
        return _STOCK if self.is_stock else NO_HEAD

    def as_published(self, max_length: int, prompt: str, activation: str | None) -> Self:
        head = replace(self, max_length=max_length, prompt=prompt or self.prompt)
        if self.tokenizer.conventions.keeps_tail:
            head = replace(head, keep="tail")
        return replace(head, sigmoid=activation == "Sigmoid") if activation else head

    def exported_config(self, config: ModelConfig) -> dict[str, Any]:
        entries = self.stock_config(config)
        if not self.is_stock:
            # A stock classifier would make up a random head. No such class accepts this rate.
            rate = "classifier_dropout_prob" if config.is_albert else "classifier_dropout"
            return {key: entries[key] for key in entries if key not in _LABEL_KEYS} | {rate: -1.0}
        if self.sigmoid:  # which `pipeline` applies to a lone output of no stated type
            del entries["problem_type"]
        elif self.takes_pairs and self.width == 1:  # CrossEncoder's default is the sigmoid.
            entries["sentence_transformers"] = {"activation_fn": _IDENTITY}
        return entries

    def exported_tokenizer(self, config: ModelConfig) -> Tokenizer:
        tokenizer = super().exported_tokenizer(config)
        return tokenizer.with_conventions(
            max_length=self.max_length, keeps_tail=self.keep == "tail"
        )

    def usage(self) -> str:
        usage = SentenceUsage(
            self.tokenizer, self.max_length, self.keep, self.takes_pairs, self.prompt
        )
        if not self.is_stock:
            return usage.own_head(self.pooling, self.layers)
        return usage.stock_class() if self.keep == "both" else usage.pipeline()
