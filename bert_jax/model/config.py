"""The architecture, under the names that `bert_config.json` and transformers use."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from bert_jax.config import Amount, Count, Share, convert, key_types
from bert_jax.errors import UserError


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

    def __post_init__(self) -> None:
        if self.hidden_size % self.num_attention_heads:
            raise UserError(
                f"model.hidden_size ({self.hidden_size}) must be a multiple of "
                f"model.num_attention_heads ({self.num_attention_heads})."
            )

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads


def model_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of a config file that describe the architecture, checked."""
    return {
        key: convert(f"model.{key}", values[key], kind)
        for key, kind in key_types(ModelConfig).items()
        if values.get(key) is not None
    }
