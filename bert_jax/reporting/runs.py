"""What a workdir says of its run, however far that has got."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bert_jax.config import flatten
from bert_jax.errors import UserError
from bert_jax.saved.workdir import FORMAT_VERSION, Workdir
from bert_jax.system.storage import optional_json, read_json, require_version
from bert_jax.training.writers import read_metrics

SPLIT_NAMES = {"train": "training", "eval": "held-out", "test": "test"}


@dataclass(frozen=True)
class Run:
    name: str
    path: Path
    config: dict[str, Any]  # by dotted key
    lines: list[dict[str, Any]]  # of metrics.jsonl
    finished: bool
    facts: dict[str, Any]  # summary.json, or as many of its keys as are known so far
    mistakes: dict[str, Any]

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        return {SPLIT_NAMES[key]: self.facts[key] for key in ("eval", "test") if key in self.facts}

    @property
    def audits(self) -> dict[str, dict[str, Any]]:
        return {SPLIT_NAMES.get(key, key): x for key, x in self.facts.get("data", {}).items()}

    @property
    def metric(self) -> str:
        """The one that chooses the best step."""
        return self.config.get("train.metric") or "loss"

    @property
    def state(self) -> str:
        steps, planned = self.facts["steps"], self.facts["planned_steps"]
        if self.finished and steps >= (planned or 0):
            return f"Finished after {steps:,} steps"
        if not steps:
            return "Unfinished: no step logged yet"
        words = "Stopped early" if self.finished else "Unfinished"
        return f"{words} at step {steps:,}" + (f" of {planned:,}" if planned else "")


def read_runs(paths: Sequence[str]) -> list[Run]:
    """Each is named after its folder, or by its path where two folders share a name."""
    folders = {folder.path.resolve(): folder for folder in map(Workdir, paths)}
    uses = Counter(path.name for path in folders)
    return [
        _read_run(folder, path.name if uses[path.name] == 1 else str(folder.path))
        for path, folder in folders.items()
    ]


def _read_run(folder: Workdir, name: str) -> Run:
    identity = optional_json(folder.identity)
    if "settings" not in identity:
        raise UserError(
            f"{folder.path} is not a bert-jax run. Give the workdir of `train`: "
            f"the folder that holds its {folder.identity.name}."
        )
    require_version(identity.get("format_version", 0), FORMAT_VERSION, folder.path)
    config = flatten(optional_json(folder.config)) or identity["settings"]
    lines = read_metrics(folder.metrics)
    so_far = _facts_so_far(lines)
    summary = read_json(folder.summary) if folder.is_finished else {}
    # An extended run logs past its old summary before it saves a checkpoint.
    finished = bool(summary) and summary["steps"] >= so_far["steps"]
    planned = identity.get("planned_steps", config.get("train.steps"))
    facts = {"planned_steps": planned, "data": identity.get("data", {})}
    facts |= summary if finished else so_far
    return Run(name, folder.path, config, lines, finished, facts, optional_json(folder.mistakes))


def _facts_so_far(lines: list[dict[str, Any]]) -> dict[str, Any]:
    if not lines:
        return {"steps": 0}
    last = lines[-1]
    facts = {"steps": last["step"]} | {key: last[key] for key in ("tokens", "tokens_per_second")}
    if scored := next((line for line in reversed(lines) if "eval" in line), None):
        facts |= {"eval": scored["eval"], "eval_step": scored["step"]}
    return facts
