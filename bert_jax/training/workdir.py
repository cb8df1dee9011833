"""A run's folder, and the guard that keeps one run from overwriting another."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bert_jax.bucket import in_bucket
from bert_jax.config import Settings, flatten
from bert_jax.errors import UserError
from bert_jax.storage import as_path, locked, optional_json, read_json, require_version, write_json

FORMAT_VERSION = 2
_FREE_KEYS = (
    *("train.steps", "train.epochs", "train.patience"),
    *("train.accumulation", "train.attention", "train.remat", "train.profile", "mesh.fsdp"),
    *("train.log_every", "train.eval_every", "train.checkpoint_every", "train.keep_checkpoints"),
)


class Workdir:
    def __init__(self, path: str | Path) -> None:
        self.path = as_path(path).expanduser()
        self.identity = self.path / "run.json"  # what was asked for, of which files
        self.config = self.path / "config.json"
        self.records = self.path / "records"
        self.blueprint = self.path / "blueprint"  # `model/` without weights, for checkpoints
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.profile = self.path / "profile"
        self.model = self.path / "model"
        self.mistakes = self.path / "mistakes.json"
        self.summary = self.path / "summary.json"

    @property
    def last_step(self) -> int:
        return max(saved_steps(self.checkpoints), default=0)

    @property
    def is_finished(self) -> bool:
        """Whether `model/` is as new as the last checkpoint."""
        written = self.summary.exists() and (self.model / "config.json").exists()
        return written and read_json(self.summary)["steps"] >= self.last_step

    def check(self, settings: Settings, inputs: dict[str, str]) -> None:
        """Refuses a folder that holds anything but this run. `inputs` are its data's hashes."""
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Choose a folder as the workdir.")
        if not self.identity.exists():
            ours = (path for path in vars(self).values() if path != self.path)
            if taken := next((path for path in ours if path.exists()), None):
                raise UserError(f"{taken} is not part of a bert-jax run. Choose another workdir.")
            return
        identity = read_json(self.identity)
        require_version(identity.setdefault("format_version", 0), FORMAT_VERSION, self.path)
        trained = self.last_step or self.model.exists()
        if not trained and not self.records.exists():
            return
        # A key that its release did not have yet was at today's default.
        asked, before = settings.flat(), Settings().flat() | identity.get("settings", {})
        if identity["format_version"] == 1 and before["train.start"] == "position_aware":
            before["train.start"] = None  # Version 1 recorded this default as if asked for.
        resolved = flatten(read_json(self.config)) if self.config.exists() else before
        changes = [
            f"{key} (was {resolved.get(key)}, now {asked.get(key)})"
            for key in sorted(asked.keys() | before.keys())
            if asked.get(key) not in (before.get(key), resolved.get(key, before.get(key)))
            and (key not in _FREE_KEYS if trained else shapes_records(key))
        ]
        if not changes:
            changes = [
                f"the files of {key}"
                for key in inputs
                if inputs[key] != identity.get(key, inputs[key])
            ][:1]
        if changes:
            raise UserError(
                f"{self.path} holds a different run. It differs in {', '.join(changes)}. "
                "Choose another workdir, or undo that to resume."
            )

    @contextmanager
    def claim(self, settings: Settings, inputs: dict[str, str]) -> Iterator[None]:
        with locked(self.path):
            self.check(settings, inputs)
            if not self.last_step and not self.model.exists():
                identity = {"format_version": FORMAT_VERSION, "settings": settings.flat()}
                write_json(self.identity, identity | inputs)
            yield

    def resumed(self, settings: Settings) -> Settings:
        """A run that has begun keeps the choices of its first start, whatever today's defaults."""
        if not self.last_step:
            return settings
        unrecorded = {"train.dropout": True, "train.attention_dropout": True}  # before each key
        stored = unrecorded | flatten(read_json(self.config))
        chosen = (key for key in stored if key.startswith("train.") and key not in _FREE_KEYS)
        return settings.with_defaults({key: stored[key] for key in chosen})

    def stored(self) -> dict[str, Any]:
        """What the run's latest start recorded."""
        return optional_json(self.identity)

    def store(self, resolved: Settings, plan: dict[str, Any], facts: dict[str, Any]) -> None:
        write_json(self.config, dataclasses.asdict(resolved))
        write_json(self.identity, read_json(self.identity) | {"plan": plan} | facts)


def saved_steps(folder: Path) -> list[int]:
    """Orbax gives a checkpoint its plain number only once it is whole, except in a bucket."""
    paths = [path for path in folder.glob("*") if path.name.isdigit()]
    if in_bucket(folder):
        import orbax.checkpoint as ocp

        paths = [path for path in paths if ocp.utils.is_checkpoint_finalized(str(path))]
    return sorted(int(path.name) for path in paths)


def shapes_records(key: str) -> bool:
    """Until a checkpoint exists, only the keys that made the records are binding."""
    return key == "train.seed" or not key.startswith(
        ("train.", "model", "mesh.", "head.", "vectors.")
    )
