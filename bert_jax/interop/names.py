"""The one table between our parameters and transformers' names. It serves both directions."""

import re

import numpy as np

from bert_jax.model.bert import Params, by_path

_LAYER = "bert.encoder.layer.{}"
_MODULES = {
    "encoder/embeddings/norm": "bert.embeddings.LayerNorm",
    "encoder/layer_{}/query": f"{_LAYER}.attention.self.query",
    "encoder/layer_{}/key": f"{_LAYER}.attention.self.key",
    "encoder/layer_{}/value": f"{_LAYER}.attention.self.value",
    "encoder/layer_{}/attention_output": f"{_LAYER}.attention.output.dense",
    "encoder/layer_{}/attention_norm": f"{_LAYER}.attention.output.LayerNorm",
    "encoder/layer_{}/intermediate": f"{_LAYER}.intermediate.dense",
    "encoder/layer_{}/output": f"{_LAYER}.output.dense",
    "encoder/layer_{}/output_norm": f"{_LAYER}.output.LayerNorm",
    "pooler/dense": "bert.pooler.dense",
    "masked_lm": "cls.predictions",
    "masked_lm/dense": "cls.predictions.transform.dense",
    "masked_lm/norm": "cls.predictions.transform.LayerNorm",
    "next_sentence": "cls.seq_relationship",
}
_NAMES = {
    "encoder/embeddings/tokens": "bert.embeddings.word_embeddings.weight",
    "encoder/embeddings/positions": "bert.embeddings.position_embeddings.weight",
    "encoder/embeddings/types": "bert.embeddings.token_type_embeddings.weight",
} | {
    f"{ours}/{leaf}": f"{theirs}.{name}"
    for ours, theirs in _MODULES.items()
    for leaf, name in {"kernel": "weight", "scale": "weight", "bias": "bias"}.items()
}


def torch_name(path: str) -> str:
    return _NAMES[re.sub(r"\d+", "{}", path)].format(*re.findall(r"\d+", path))


def torch_layout(path: str, array: np.ndarray) -> np.ndarray:
    """PyTorch stores a kernel as [out, in]. This is its own inverse."""
    return np.ascontiguousarray(array.T if path.endswith("/kernel") else array, np.float32)


def to_torch(params: Params) -> dict[str, np.ndarray]:
    flat = by_path(params)
    return {torch_name(path): torch_layout(path, np.asarray(flat[path])) for path in flat}
