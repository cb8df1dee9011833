"""A run's folder, and what it has recorded."""

import dataclasses
from pathlib import Path
from typing import Any

from bert_jax.config import Settings, flatten
from bert_jax.system.bucket import in_bucket
from bert_jax.system.storage import as_path, optional_json, read_json
from bert_jax.system.writing import write_json

FORMAT_VERSION = 3
FREE_KEYS = (  # These may change when a run resumes.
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
        self.replaced = self.path / "replaced"  # each earlier `model/`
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

    @property
    def has_trained(self) -> bool:
        return bool(self.last_step) or self.model.exists()

    def has_finished(self, stamp: str) -> bool:
        """Whether its latest start had this stamp, and ran to its end."""
        latest = self.stored()
        if latest.get("stamp") != stamp or not self.is_finished:
            return False
        return read_json(self.summary)["planned_steps"] == latest["planned_steps"]

    def begun_with(self) -> dict[str, Any]:
        """The keys that were set for a run that has a checkpoint."""
        return self.stored().get("settings", {}) if self.last_step else {}

    def resumed(self, settings: Settings) -> Settings:
        """A run that has begun keeps the choices of its first start, whatever today's defaults."""
        if not self.last_step:
            return settings
        # Runs of format 2 had no such key, and used the model's attention dropout.
        stored = {"train.attention_dropout": True} | flatten(read_json(self.config))
        chosen = [key for key in stored if key.startswith("train.") and key not in FREE_KEYS]
        if not (settings.train.steps or settings.train.epochs):
            chosen += ["train.steps", "train.epochs", "train.eval_every"]
        return settings.with_defaults({key: stored[key] for key in chosen})

    def stored(self) -> dict[str, Any]:
        """What the run's latest start recorded."""
        return optional_json(self.identity)

    def store(self, resolved: Settings, batching: dict[str, Any], facts: dict[str, Any]) -> None:
        write_json(self.config, dataclasses.asdict(resolved))
        write_json(self.identity, read_json(self.identity) | {"plan": batching} | facts)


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
