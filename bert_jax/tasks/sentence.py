"""A linear head on one pooled vector for each text or pair."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch
from bert_jax.config import Keep, PoolingName, Settings
from bert_jax.data.inputs import Input
from bert_jax.data.shards import Dataset
from bert_jax.data.truncation import encode_inputs
from bert_jax.interop.huggingface import HEAD_FILE, NO_HEAD
from bert_jax.model.bert import Bert, Params
from bert_jax.model.noise import RowKeys
from bert_jax.model.pooling import pool
from bert_jax.tasks.head import Features, Head, pipeline_usage
from bert_jax.tasks.linear import Linear
from bert_jax.tasks.vectors import choose_layers

_STOCK = "ForSequenceClassification"
_POOLING_LINES = {
    "cls": "states[:, 0]",
    "mean": "(states * real).sum(1) / real.sum(1)",
    "max": "states.masked_fill(real == 0, -torch.inf).amax(1)",
}


@dataclass(frozen=True)
class Sentence(Linear):
    lengths = (128, 256, 512)

    pooling: PoolingName = "cls"
    layers: int = 1
    keep: Keep = "head"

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

    def featurize(self, inputs: Sequence[Input]) -> Features:
        self.require_pairs(inputs)
        examples, cut = encode_inputs(inputs, self.tokenizer, self.max_length, self.keep)
        if inputs[0].label is not None:
            examples.example_labels["target"] = self.targets(inputs)
        return Features(examples, cut=cut)

    def logits(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
        layers = choose_layers(self.layers, bert.config.num_hidden_layers)
        vectors = pool(bert, batch, self.pooling, layers, keys)
        vectors = bert.pooler(vectors) if self.is_stock else vectors
        return bert.classifier(self.drop(vectors, bert.config, keys), self.width)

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

    def usage(self) -> str:
        paired = "text_pair" in self.columns
        if self.is_stock:
            text = '{"text": "Some text.", "text_pair": "Another."}' if paired else '"Some text."'
            return pipeline_usage("text-classification", text, ", top_k=None")
        texts = '["Some text."]' + ', ["Another."]' * paired
        return f"""import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer
from transformers.utils import cached_file

tokenizer, encoder = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
head = load_file(cached_file(folder, "{HEAD_FILE}"))
options = dict(padding=True, truncation=True, max_length={self.max_length}, return_tensors="pt")
inputs = tokenizer({texts}, **options)
states = torch.cat(encoder(**inputs, output_hidden_states=True).hidden_states[-{self.layers}:], -1)
real = inputs["attention_mask"][..., None]
vectors = {_POOLING_LINES[self.pooling]}
logits = vectors @ head["classifier.weight"].T + head["classifier.bias"]"""
