"""A run's settings as small typed values. cli/keys.py says what each key means.

`None` leaves a choice to the task, which knows the model and the data.
"""

import dataclasses
import difflib
import math
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from bert_jax.errors import UserError


class Range(NamedTuple):
    low: float
    high: float = math.inf


Count = Annotated[int, Range(1)]
Amount = Annotated[float, Range(0)]
Share = Annotated[float, Range(0, 0.999)]
Beams = Annotated[int, Range(1, 64)]
VocabKind = Literal["bpe", "unigram", "wordpiece", "char", "word"]
PrecisionName = Literal["auto", "bfloat16", "float32"]
TrainingPrecisionName = Literal[PrecisionName, "float8"]
PoolingName = Literal["cls", "mean", "max"]
Keep = Literal["head", "tail", "both"]
AttentionName = Literal["auto", "plain", "hopper", "cudnn", "splash"]


@dataclass(frozen=True)
class VocabSettings:
    size: Count = 32_000
    kind: VocabKind = "bpe"
    min_count: Count = 5


@dataclass(frozen=True)
class VectorSettings:
    method: Literal["skipgram", "cbow"] = "skipgram"
    window: Annotated[int, Range(1, 100)] = 5
    negatives: Annotated[int, Range(1, 100)] = 5
    subsample: Share = 0.001


@dataclass(frozen=True)
class HeadSettings:
    pooling: PoolingName | None = None
    layers: Count = 1
    dropout: Share | None = None
    beams: Beams = 1


@dataclass(frozen=True)
class DataSettings:
    train: str | None = None
    eval: str | None = None
    test: str | None = None
    noisy: str | None = None
    text: str | None = None
    text_pair: str | None = None
    label: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: str | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    lowercase: bool | None = None
    max_length: Annotated[int, Range(8, 32_768)] | None = None
    limit: Count | None = None
    label_names: str | None = None
    multi_label: bool | None = None
    no_label: str | None = None
    fold: str | None = None
    keep: Keep = "head"
    layout: Literal["line", "blank", "heading", "doc", "file"] | None = None
    mask_rate: Share | None = None
    whole_word: bool = False
    sentence_task: Literal["nsp", "sop", "none"] | None = None


@dataclass(frozen=True)
class TrainSettings:
    recipe: Literal["quick", "plain"] | None = None
    trial: bool | None = None
    batch_size: Count | None = None
    steps: Count | None = None
    epochs: Annotated[float, Range(0.001)] | None = None
    optimizer: str | None = None
    learning_rate: Amount | None = None
    warmup: Amount = 0.1
    weight_decay: Amount | None = None
    dropout: bool | None = None
    attention_dropout: bool | None = None
    clip_norm: Amount = 1.0
    layer_decay: Annotated[float, Range(0.01, 1)] | None = None
    freeze: str | None = None
    class_weights: str | None = None
    metric: str | None = None
    patience: Count | None = None
    start: Literal["counted", "position_aware", "random"] | None = None
    seed: Annotated[int, Range(0, 2**31 - 1)] = 0
    precision: TrainingPrecisionName = "auto"
    attention: AttentionName = "auto"
    accumulation: Count | None = None
    remat: bool = False
    profile: Count | None = None
    log_every: Count = 50
    eval_every: Count | None = None
    checkpoint_every: Count = 1000
    keep_checkpoints: Count = 2


@dataclass(frozen=True)
class MeshSettings:
    fsdp: Count = 1


@dataclass(frozen=True)
class Settings:
    task: str = "pretrain"
    init_from: str | None = None
    init_vectors: str | None = None
    tokenizer: str | None = None
    model_config: str | None = None
    model: dict[str, Any] = field(default_factory=dict)  # only the keys that were set
    vocab: VocabSettings = VocabSettings()
    head: HeadSettings = HeadSettings()
    vectors: VectorSettings = VectorSettings()
    data: DataSettings = DataSettings()
    train: TrainSettings = TrainSettings()
    mesh: MeshSettings = MeshSettings()

    @property
    def is_quick(self) -> bool:
        return self.train.recipe == "quick"

    def updated(self, values: Mapping[str, Any]) -> "Settings":
        """A copy with the given dotted keys replaced."""
        settings = self
        for key, value in values.items():
            section, _, name = key.rpartition(".")
            if section == "model":
                name, value = section, settings.model | {name: value}
            elif section:
                part = getattr(settings, section)
                name, value = section, dataclasses.replace(part, **{name: value})
            settings = dataclasses.replace(settings, **{name: value})
        return settings

    def flat(self) -> dict[str, Any]:
        return flatten(dataclasses.asdict(self))

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Settings":
        """Fills the keys that were left open."""
        known = self.flat()
        return self.updated({key: defaults[key] for key in defaults if known.get(key) is None})


# What format 2 of a workdir did, or stated, for keys that can now be left open.
FORMER_DEFAULTS = {
    "train.recipe": "plain",
    "train.trial": False,
    "train.layer_decay": 1.0,
    "head.pooling": "cls",
}


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        key = prefix + name
        flat |= flatten(value, key + ".") if isinstance(value, Mapping) else {key: value}
    return flat


def key_types(section: type, prefix: str = "") -> dict[str, Any]:
    """The annotation of each dotted key of a dataclass."""
    types: dict[str, Any] = {}
    for name, kind in typing.get_type_hints(section, include_extras=True).items():
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            types |= key_types(kind, f"{prefix}{name}.")
        elif typing.get_origin(kind) is not dict:
            types[prefix + name] = kind
    return types


def convert(key: str, value: Any, kind: Any) -> Any:
    """A value from Python, JSON or the command line as the type that its key declares."""
    arguments = typing.get_args(kind)
    if type(None) in arguments:
        return None if value in (None, "None") else convert(key, value, arguments[0])
    if typing.get_origin(kind) is Literal:
        return _choose(key, value, {choice: choice for choice in arguments})
    if kind is bool:
        return _choose(key, value, {"true": True, "false": False, "1": True, "0": False})
    if kind is str:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    kind, (low, high) = arguments
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not (math.isfinite(number) and low <= number <= high and kind(number) == number):
        noun = "a whole number" if kind is int else "a number"
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise UserError(f"{key} is {value!r}. It must be {noun} {bounds}.")
    return kind(number)


def unknown(noun: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a mistyped name, with the nearest known one."""
    known = list(known)
    near = [key for key in known if key.endswith("." + name.rpartition(".")[2])]
    near += difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(known)}."
    return UserError(f"Unknown {noun} '{name}'. {hint}")


def _choose(key: str, value: Any, choices: dict[str, Any]) -> Any:
    if str(value).lower() not in choices:
        raise UserError(f"{key} is {value!r}. Choose from: {', '.join(choices)}.")
    return choices[str(value).lower()]
