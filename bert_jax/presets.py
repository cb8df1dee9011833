"""The ml_collections edge: presets, config files and overrides become `Settings`."""

import dataclasses
import functools
import inspect
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from bert_jax.catalogue import SIZES, preset_files
from bert_jax.config import FORMER_DEFAULTS, Settings, convert, flatten, key_types, unknown
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig
from bert_jax.readers.tables.tfds import is_tfds
from bert_jax.system.bucket import in_bucket
from bert_jax.system.storage import exists, optional_json, read_json

Config: TypeAlias = ConfigDict | Mapping[str, Any] | str | Path


_KEYS = key_types(Settings) | {
    key: kind | None for key, kind in key_types(ModelConfig, "model.").items()
}
_PATH_KEYS = (
    "init_from",
    "init_vectors",
    "tokenizer",
    "model_config",
    "data.train",
    "data.eval",
    "data.test",
    "data.noisy",
)


class _TrainSection(ConfigDict):
    """Setting `steps` clears `epochs`, and the reverse."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key in ("steps", "epochs") and value not in (None, "None"):
            super().__setitem__("epochs" if key == "steps" else "steps", None)
        super().__setitem__(key, value)


def base_config(task: str, size: str | None = None) -> ConfigDict:
    """Every key at its default. Presets start from this."""
    if size and size not in SIZES:
        raise unknown("size", size, SIZES)
    values = dataclasses.asdict(Settings(task=task))
    values["model"] = dict.fromkeys(key_types(ModelConfig)) | SIZES.get(size or "", {})
    # Types are checked on the way to `Settings`, so that `warmup` takes 0.1 as well as 500.
    for name, section in values.items():
        if isinstance(section, dict):
            kind = _TrainSection if name == "train" else ConfigDict
            values[name] = kind(section, type_safe=False)
    return ConfigDict(values, type_safe=False)


def fine_tuning_config(task: str, size: str | None, model: str | None = None) -> ConfigDict:
    """Starts from `model`, unless a size asks for training from scratch.

    `plain` in place of a size chooses that recipe.
    """
    size, recipe = (None, size) if size == "plain" else (size, None)
    config = base_config(task, size)
    config.train.recipe = recipe
    config.init_from = None if size else model
    config.vocab.size = 8000  # Labelled data is too small to teach many more pieces.
    return config


def preset(name: str | Path) -> ConfigDict:
    """The config that `--config` would load: `NAME[:SIZE]`, `FILE.py[:SIZE]` or a `config.json`."""
    path, size = _locate(str(name))
    if path.suffix == ".json":
        return _from_json(path)
    try:
        return _run_config_file(path, size)
    except UserError:
        raise
    except Exception as error:  # The file is the user's own code.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        where = f"{path}{''.join(lines[-1:])}"
        raise UserError(f"{where}: {type(error).__name__}: {error}") from error


def _from_json(path: Path) -> ConfigDict:
    """A run's own `config.json` is accepted even with keys that had no effect on that run."""
    values = flatten(_as_mapping(read_json(path), path))
    if "model.vocab_size" in values:
        from bert_jax.tasks.idle import idle_keys  # It imports JAX.

        begun_with = optional_json(path.with_name("run.json")).get("settings", {})
        for key in idle_keys(load_settings(values)).keys() & values.keys():
            is_filled_in = key.startswith(("model.", "train.dropout", "train.attention_dropout"))
            if is_filled_in or begun_with.get(key) == values[key]:
                del values[key]
    return _apply(base_config("pretrain"), values)


def asked_keys(settings: Settings) -> dict[str, Any]:
    """The keys whose values can only be the user's: no default or preset of the task gives them."""
    usual = _usual_values(settings.task)
    values = settings.flat().items()
    return {key: value for key, value in values if value is not None and (key, value) not in usual}


@functools.cache
def _usual_values(task: str) -> set[tuple[str, Any]]:
    presets = (flatten(preset(name).to_dict()) for name in preset_files())
    sizes = (flatten({"model": size}) for size in SIZES.values())
    configs = Settings().flat(), *sizes, *(each for each in presets if each["task"] == task)
    return {item for config in (*configs, FORMER_DEFAULTS) for item in config.items()}


def _run_config_file(path: Path, size: str | None) -> ConfigDict:
    get_config = runpy.run_path(str(path)).get("get_config")
    if get_config is None:
        raise UserError(f"{path} has no get_config(). See docs/config.md for a short example.")
    if size and not inspect.signature(get_config).parameters:
        raise UserError(f"get_config() in {path} takes no size. Leave out ':{size}'.")
    return _as_mapping(get_config(size) if size else get_config(), path)


def _as_mapping(config: Any, path: Path) -> Any:
    if not isinstance(config, ConfigDict | Mapping):
        raise UserError(f"{path} gives {config!r:.40}. It must give a config of keys and values.")
    return config


def config_name(name: str) -> str:
    """`pretrain-tiny` for `configs/pretrain.py:tiny`."""
    path, size = _locate(name)
    stem = path.resolve().parent.name if path.name == "config.json" else path.stem
    return f"{stem}-{size}" if size else stem


def load_settings(config: Config, overrides: Mapping[str, Any] | None = None) -> Settings:
    if isinstance(config, str | Path):
        config = preset(config)
    values = flatten(config.to_dict() if isinstance(config, ConfigDict) else config)
    merged = _apply(base_config("pretrain"), values)
    values = flatten(_apply(merged, overrides or {}).to_dict())
    values = {key: convert(key, value, _KEYS[key]) for key, value in values.items()}
    values |= {key: _anchored(values[key]) for key in _PATH_KEYS if values[key]}
    return Settings().updated({key: value for key, value in values.items() if value is not None})


def _apply(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    for key, value in values.items():
        if key not in _KEYS:
            raise unknown("config key", key, _KEYS)
        section, _, name = key.rpartition(".")
        (config[section] if section else config)[name] = value
    return config


def _locate(name: str) -> tuple[Path, str | None]:
    source, colon, size = name.rpartition(":")
    if not colon or Path(name).is_file():
        source, size = name, ""
    presets = preset_files()
    if source in presets:
        return presets[source], size or None
    if Path(source).suffix not in (".py", ".json"):
        raise unknown("preset", source, presets)
    if not Path(source).is_file():
        raise UserError(f"There is no config file {source}. Presets: {', '.join(presets)}.")
    return Path(source), size or None


def _anchored(source: str) -> str:
    """Makes local paths absolute, so that a run resumes from any folder. Other names stay."""
    path = Path(source).expanduser()
    if not exists(path) and "," in source:
        return ",".join(_anchored(part.strip()) for part in source.split(",") if part.strip())
    is_glob = any(mark in source for mark in "*?[") and not (in_bucket(source) or is_tfds(source))
    return str(path.resolve()) if exists(path) or is_glob else source
