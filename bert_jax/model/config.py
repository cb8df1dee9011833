"""The architecture, under the names that `bert_config.json` and transformers use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from bert_jax.config import Amount, Count, Share, convert, key_types
from bert_jax.errors import UserError

# Options of transformers that would change what the weights compute.
_ASSUMED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "is_causal": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
    "num_hidden_groups": 1,
    "inner_group_num": 1,
}


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: Count
    hidden_size: Count = 768
    num_hidden_layers: Count = 12
    num_attention_heads: Count = 12
    intermediate_size: Count = 3072
    hidden_act: Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "relu"] = "gelu"
    hidden_dropout_prob: Share = 0.1
    attention_probs_dropout_prob: Share = 0.1
    max_position_embeddings: Count = 512
    type_vocab_size: Count = 2
    initializer_range: Amount = 0.02
    layer_norm_eps: Amount = 1e-12
    model_type: Literal["bert", "albert"] = "bert"  # ALBERT's layers share their weights.
    embedding_size: Count | None = None  # ALBERT projects narrow embeddings to the hidden size.

    def __post_init__(self) -> None:
        if self.hidden_size % self.num_attention_heads:
            raise UserError(
                f"model.hidden_size ({self.hidden_size}) must be a multiple of "
                f"model.num_attention_heads ({self.num_attention_heads})."
            )
        if self.is_albert != bool(self.embedding_size):
            raise UserError("model.embedding_size and model.model_type=albert go together.")

    def with_dropout(self, hidden: bool, attention: bool) -> "ModelConfig":
        """With only the chosen kinds of its dropout."""
        return replace(
            self,
            hidden_dropout_prob=self.hidden_dropout_prob if hidden else 0.0,
            attention_probs_dropout_prob=self.attention_probs_dropout_prob if attention else 0.0,
        )

    @property
    def is_albert(self) -> bool:
        return self.model_type == "albert"

    @property
    def distinct_layers(self) -> int:
        return 1 if self.is_albert else self.num_hidden_layers

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads


def model_keys(values: Mapping[str, Any], origin: object) -> dict[str, Any]:
    """The entries of a config file that describe the architecture, checked."""
    kind = values.get("model_type") or ("albert" if values.get("embedding_size") else "bert")
    if kind not in ("bert", "albert"):
        raise UserError(f"{origin} is a '{kind}' model. bert-jax runs BERT and ALBERT only.")
    for key, supported in _ASSUMED.items():
        if values.get(key) not in (None, supported):
            raise UserError(
                f"{origin} has {key}={values[key]}. bert-jax supports only {supported}."
            )
    values = {**values, "model_type": kind} | ({"embedding_size": None} if kind == "bert" else {})
    return {
        key: convert(f"{key} in {origin}", values[key], annotation)
        for key, annotation in key_types(ModelConfig).items()
        if values.get(key) is not None
    }
