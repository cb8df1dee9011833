"""What a sentence-transformers folder adds to its encoder: a prompt, a length, and pooling."""

import typing
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from bert_jax.config import PoolingName
from bert_jax.errors import UserError
from bert_jax.system.storage import read_json
from bert_jax.system.writing import write_json

_MODULES, _MODEL = "modules.json", "config_sentence_transformers.json"
_SETTINGS = "sentence_bert_config.json", "sentence_albert_config.json"
PATTERNS = (_MODULES, _MODEL, "*sentence_*_config.json", "[0-9]*/config.json")
USAGE = """from sentence_transformers import SentenceTransformer

result = SentenceTransformer(folder).encode(["Some text."]).tolist()"""
_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
# The settings of the Transformer module, by how they bear on `encode` and `predict`.
_HONOURED = ("max_seq_length", "do_lower_case")
_IDLE = ("unpad_inputs", "query_length", "document_length", "query_expansion")
_USUAL = {
    "SentenceTransformer": ("feature-extraction", "last_hidden_state", "token_embeddings"),
    "CrossEncoder": ("sequence-classification", "logits", "scores"),
}


@dataclass(frozen=True)
class Recipe:
    """Its files' content, which an export writes back. Empty for other models."""

    files: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Recipe":
        """Without modules.json, sentence-transformers reads none of its other files."""
        if not (folder / _MODULES).is_file():
            return cls()
        modules = read_json(folder / _MODULES)
        first, *others = (_inside(folder, module) for module in modules or [{}])
        paths = {_MODEL: folder / _MODEL} | {name: folder / first / name for name in _SETTINGS}
        paths |= {f"{path}/config.json": folder / path / "config.json" for path in others if path}
        files = {name: read_json(path) for name, path in paths.items() if path.is_file()}
        return cls(files | {_MODULES: modules})

    def write(self, folder: Path) -> None:
        self.require_supported("Export a copy of its folder without modules.json.", prompt="")
        files = dict(self.files)
        if self.encoder_path:  # An export has its encoder at the top.
            first, *others = files[_MODULES]
            files[_MODULES] = [first | {"path": ""}, *others]
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_json(folder / name, content)

    @property
    def encoder_path(self) -> str:
        """Early versions kept the encoder in a folder of its own."""
        modules = self.files.get(_MODULES)
        return modules[0].get("path", "") if modules else ""

    @property
    def kind(self) -> str | None:
        """The class that saved it."""
        return self._model.get("model_type", "SentenceTransformer") if self.files else None

    @property
    def pooling(self) -> PoolingName:
        return typing.cast(PoolingName, self._modes[0])

    @property
    def normalize(self) -> bool:
        return "Normalize" in self._modules

    @property
    def width(self) -> int | None:
        """How many leading numbers of a vector are kept."""
        return self._model.get("truncate_dim")

    @property
    def prompt(self) -> str:
        """What precedes every text."""
        return (self._model.get("prompts") or {}).get(self._model.get("default_prompt_name")) or ""

    @property
    def max_length(self) -> int | None:
        """It overrules the tokenizer's."""
        return self._settings.get("max_seq_length")

    @property
    def lowercase(self) -> bool:
        return bool(self._settings.get("do_lower_case"))

    def activation(self, config: dict[str, Any]) -> str | None:
        """The class that a CrossEncoder applies to its scores, if its files name one."""
        path = (
            (self._model.get("activation_fn") if self.kind == "CrossEncoder" else None)
            or (config.get("sentence_transformers") or {}).get("activation_fn")
            or config.get("sbert_ce_default_activation_function")
        )
        return path.rpartition(".")[2] if path and path.startswith("torch.") else path

    def require_supported(self, remedy: str, prompt: str | None = None) -> None:
        if lacking := self._lacking(self.prompt if prompt is None else prompt):
            raise UserError(
                f"This sentence-transformers model uses {', '.join(lacking)}, which bert-jax "
                f"does not have. {remedy}"
            )

    def _lacking(self, prompt: str) -> list[str]:
        if self.kind not in _USUAL:
            return [self.kind] if self.kind else []
        modules, chain = self._modules, ["Transformer", "Pooling", "Normalize"]
        allowed = [chain[:1]] if self.kind == "CrossEncoder" else [chain[:2], chain]
        if modules not in allowed:
            others = [name for name in modules if name not in allowed[-1]]
            return others or [f"the modules {' > '.join(modules)}"]
        lacking = self._unusual_settings(*_USUAL[self.kind])
        if "Pooling" in modules and not self._config_of("Pooling"):
            lacking.append("a Pooling module without its config.json")
        if (modes := "+".join(self._modes)) not in typing.get_args(PoolingName):
            lacking.append(f"{modes} pooling")
        if prompt and not self._config_of("Pooling").get("include_prompt", True):
            lacking.append("include_prompt=false")
        if set(self._config_of("Normalize").values()) - {"sentence_embedding", None}:
            lacking.append("Normalize on other values than the vector")
        return lacking

    def _unusual_settings(self, task: str, output: str, name: str) -> list[str]:
        usual = {
            "transformer_task": task,
            "modality_config": {"text": {"method": "forward", "method_output_name": output}},
            "module_output_name": name,
        }
        return [
            f"{key}={value}"
            for key, value in self._settings.items()
            if value and value != usual.get(key) and key not in _HONOURED + _IDLE
        ]

    @property
    def _model(self) -> dict[str, Any]:
        return self.files.get(_MODEL, {})

    @property
    def _settings(self) -> dict[str, Any]:
        return next(filter(None, map(self.files.get, _SETTINGS)), {})

    @property
    def _modules(self) -> list[str]:
        """A class from another package keeps its whole name, and so is never taken for stock."""
        paths = (module["type"] for module in self.files.get(_MODULES, []))
        return [
            path.rpartition(".")[2] if path.startswith("sentence_transformers.") else path
            for path in paths
        ]

    def _config_of(self, name: str) -> dict[str, Any]:
        modules = dict(zip(self._modules, self.files.get(_MODULES, []), strict=True))
        return (
            self.files.get(f"{modules[name].get('path')}/config.json", {})
            if name in modules
            else {}
        )

    @property
    def _modes(self) -> list[str]:
        config = self._config_of("Pooling")
        flags = [
            key.removeprefix("pooling_mode_")
            for key in config
            if key.startswith("pooling_mode_") and config[key]
        ]
        named = config.get("pooling_mode") or [_FLAGS.get(flag, flag) for flag in flags] or "mean"
        return [named] if isinstance(named, str) else named


def _inside(folder: Path, module: dict[str, Any]) -> str:
    """A module's folder. An export writes there, so it must not lead outside."""
    path = module.get("path", "")
    if PurePosixPath(path).is_absolute() or ".." in path or set(path) & set(":\\"):
        raise UserError(f"{folder / _MODULES} names the folder {path}, which lies outside it.")
    return path
