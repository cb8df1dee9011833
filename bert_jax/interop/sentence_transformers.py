"""How a sentence-transformers folder turns token states into one vector."""

import typing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bert_jax.config import PoolingName
from bert_jax.errors import UserError
from bert_jax.storage import read_json, write_json

_MODULES, _POOLING, _SETTINGS = "modules.json", "1_Pooling/config.json", "sentence_bert_config.json"
PATTERNS = (_MODULES, _POOLING, _SETTINGS, "config_sentence_transformers.json")
_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


@dataclass(frozen=True)
class Recipe:
    """Its files' content, which an export writes back. Empty for other models."""

    files: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Recipe":
        return cls(
            {name: read_json(folder / name) for name in PATTERNS if (folder / name).is_file()}
        )

    def write(self, folder: Path) -> None:
        self._require_supported("Export a copy of its folder without modules.json.")
        for name, content in self.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            write_json(folder / name, content)

    @property
    def pooling(self) -> PoolingName:
        self._require_supported("Name a pooling to embed without that.")
        return typing.cast(PoolingName, self._modes[0])

    @property
    def normalize(self) -> bool:
        return "Normalize" in self._modules

    @property
    def max_length(self) -> int | None:
        return self.files.get(_SETTINGS, {}).get("max_seq_length")

    @property
    def lowercase(self) -> bool:
        return bool(self.files.get(_SETTINGS, {}).get("do_lower_case"))

    @property
    def _modules(self) -> list[str]:
        return [module["type"].rpartition(".")[2] for module in self.files.get(_MODULES, [])]

    @property
    def _modes(self) -> list[str]:
        config = self.files.get(_POOLING, {})
        flags = [
            key.removeprefix("pooling_mode_")
            for key in config
            if key.startswith("pooling_mode_") and config[key]
        ]
        named = config.get("pooling_mode") or [_FLAGS.get(flag, flag) for flag in flags] or "mean"
        return [named] if isinstance(named, str) else named

    def _require_supported(self, remedy: str) -> None:
        lacking = sorted(set(self._modules) - {"Transformer", "Pooling", "Normalize"})
        if "+".join(self._modes) not in typing.get_args(PoolingName):
            lacking.append("+".join(self._modes) + " pooling")
        if lacking:
            raise UserError(
                f"This sentence-transformers model uses {', '.join(lacking)}, which bert-jax "
                f"does not have. {remedy}"
            )
