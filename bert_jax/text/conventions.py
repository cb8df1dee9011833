"""What a tokenizer's files tell transformers besides how to split a text."""

from dataclasses import dataclass, field
from typing import Any

import tokenizers

from bert_jax.text.special_tokens import SPELLINGS


@dataclass(frozen=True)
class Conventions:
    """The defaults are those of training here."""

    roles: dict[str, str] = field(default_factory=dict)  # the special tokens that are named
    splits_markers: bool = False  # whether an added special token such as [E1] is plain text
    max_length: int | None = None
    keeps_tail: bool = False  # of a long text
    has_segments: bool = True  # whether the model is told which text of a pair a token is in

    @classmethod
    def read(cls, config: dict[str, Any], backend: tokenizers.Tokenizer) -> "Conventions":
        """`config` is tokenizer_config.json, with the defaults of its class."""
        named = {role: content_of(config.get(f"{role}_token")) for role in SPELLINGS}
        limit = config.get("model_max_length") or config.get("max_len") or 0
        side = config.get("truncation_side") or (backend.truncation or {}).get("direction")
        return cls(
            roles={role: token for role, token in named.items() if token},
            splits_markers=bool(config.get("split_special_tokens")),
            max_length=int(limit) if 0 < limit < 2**31 else None,  # 1e30 stands for no limit.
            keeps_tail=side == "left",
            has_segments="token_type_ids" in config.get("model_input_names", ["token_type_ids"]),
        )

    def as_config(self) -> dict[str, Any]:
        segments = ["token_type_ids"] if self.has_segments else []
        config: dict[str, Any] = {
            "model_input_names": ["input_ids", *segments, "attention_mask"],
            "split_special_tokens": self.splits_markers,
            "truncation_side": "left" if self.keeps_tail else "right",
        }
        config |= {f"{role}_token": token for role, token in self.roles.items()}
        return config | ({"model_max_length": self.max_length} if self.max_length else {})

    def length_within(self, positions: int) -> int:
        return min(self.max_length or positions, positions)


def content_of(token: Any) -> str | None:
    """transformers saves a token as its text, or as that with its options."""
    return token["content"] if isinstance(token, dict) else token
