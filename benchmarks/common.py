"""What the benchmarks share."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
MODELS = {
    "tiny": "google/bert_uncased_L-2_H-128_A-2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "base": "google-bert/bert-base-uncased",
}
KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "68719476736",
    "MALLOC_ARENA_MAX": "1",
}


def require(path: Path) -> Path:
    if not path.exists():
        print(f"Skipped: {path} is absent.")
        sys.exit()
    return path


def flags(keys: dict[str, Any]) -> list[str]:
    return [f"--config.{key}={value}" for key, value in keys.items()]


def run_module(module: str, *arguments: Any, environment: dict[str, str] | None = None) -> Any:
    """Runs a module in a process of its own, and returns the JSON that it prints, if any."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    result = subprocess.run(
        command, env=os.environ | (environment or {}), capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr[-3000:]}")
    return json.loads(result.stdout) if result.stdout.startswith("{") else None


class Table:
    """Prints Markdown, a row as soon as it is known."""

    def __init__(self, *columns: str) -> None:
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: Any) -> None:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def against(ours: float, theirs: float) -> str:
    """A peer's rate, and ours as a multiple of it."""
    return f"{theirs:,.0f} ({ours / theirs:.2f}x)"
