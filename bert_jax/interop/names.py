"""The one table between our parameters and transformers' names. It serves both directions."""

import numpy as np

from bert_jax.errors import UserError
from bert_jax.model.bert import Params, by_path
from bert_jax.model.config import ModelConfig

# Ours: (BERT's, ALBERT's). In a model with a head, `bert.` or `albert.` precedes the body's names.
_TABLES = {
    "encoder/embeddings/tokens": "embeddings.word_embeddings.weight",
    "encoder/embeddings/positions": "embeddings.position_embeddings.weight",
    "encoder/embeddings/types": "embeddings.token_type_embeddings.weight",
}
_BODY = {
    "encoder/embeddings/norm": ("embeddings.LayerNorm", "embeddings.LayerNorm"),
    "encoder/projection": (None, "encoder.embedding_hidden_mapping_in"),
    "pooler/dense": ("pooler.dense", "pooler"),
}
_LAYER_PREFIX = ("encoder.layer.{}", "encoder.albert_layer_groups.{}.albert_layers.0")
_LAYER = {
    "query": ("attention.self.query", "attention.query"),
    "key": ("attention.self.key", "attention.key"),
    "value": ("attention.self.value", "attention.value"),
    "attention_output": ("attention.output.dense", "attention.dense"),
    "attention_norm": ("attention.output.LayerNorm", "attention.LayerNorm"),
    "intermediate": ("intermediate.dense", "ffn"),
    "output": ("output.dense", "ffn_output"),
    "output_norm": ("output.LayerNorm", "full_layer_layer_norm"),
}
_HEADS = {
    "masked_lm": ("cls.predictions", "predictions"),
    "masked_lm/dense": ("cls.predictions.transform.dense", "predictions.dense"),
    "masked_lm/norm": ("cls.predictions.transform.LayerNorm", "predictions.LayerNorm"),
    "next_sentence": ("cls.seq_relationship", "sop_classifier.classifier"),
    "classifier": ("classifier", "classifier"),
    "answer": ("qa_outputs", "qa_outputs"),
}
BODY_PARTS = ("encoder", "pooler")
_CONSTANTS = ("embeddings.position_ids", "embeddings.token_type_ids")
_DECODER = {  # copies of these parameters
    "predictions.decoder.weight": "encoder/embeddings/tokens",
    "predictions.decoder.bias": "masked_lm/bias",
}


def torch_names(config: ModelConfig) -> dict[str, str]:
    """Each path that a parameter can have, and its name."""
    column = int(config.is_albert)
    modules = {ours: theirs[column] for ours, theirs in (_BODY | _HEADS).items() if theirs[column]}
    for number in range(config.distinct_layers):
        prefix = _LAYER_PREFIX[column].format(number)
        for ours, theirs in _LAYER.items():
            modules[f"encoder/layer_{number}/{ours}"] = f"{prefix}.{theirs[column]}"
    names = dict(_TABLES)
    for path, name in modules.items():
        names[f"{path}/{'scale' if path.endswith('norm') else 'kernel'}"] = f"{name}.weight"
        names[f"{path}/bias"] = f"{name}.bias"
    return names


def to_torch(params: Params, config: ModelConfig, with_head: bool = True) -> dict[str, np.ndarray]:
    names, tensors = torch_names(config), {}
    for path, array in by_path(params).items():
        prefix = f"{config.model_type}." if with_head and path.startswith(BODY_PARTS) else ""
        tensors[prefix + names[path]] = np.ascontiguousarray(_turned(path, array))
    return tensors


def from_torch(
    tensors: dict[str, np.ndarray], config: ModelConfig
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The parameters by path, and the names of the tensors that have no place among them."""
    paths = {name: path for path, name in torch_names(config).items()}
    found, decoder, unused = {}, {}, []
    for name, array in tensors.items():
        modern = name.removeprefix(f"{config.model_type}.")
        modern = modern.replace(".gamma", ".weight").replace(".beta", ".bias")
        if path := paths.get(modern):
            found[path] = _turned(path, array)
        elif path := _DECODER.get(modern.removeprefix("cls.")):
            decoder[path] = _turned(path, array)
        elif not name.endswith(_CONSTANTS):
            unused.append(name)
    for path, copy in decoder.items():
        # Published ALBERTs hold zeros as the second copy of their bias.
        if copy.any() and not np.array_equal(found.setdefault(path, copy), copy, equal_nan=True):
            if path != "masked_lm/bias":
                raise UserError(
                    "The model's predictions.decoder.weight differs from its embeddings. bert-jax "
                    "supports only tied ones (tie_word_embeddings)."
                )
            found[path] = copy
    return found, unused


def _turned(path: str, array: np.ndarray) -> np.ndarray:
    """PyTorch stores a kernel as [out, in]."""
    array = np.asarray(array, np.float32)
    return array.T if path.endswith("/kernel") else array
