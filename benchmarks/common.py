"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
MODELS = {
    "tiny": "google/bert_uncased_L-2_H-128_A-2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "base": "google-bert/bert-base-uncased",
    "multilingual_minilm": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "multilingual_base": "google-bert/bert-base-multilingual-cased",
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


def write_rows(path: Path, rows: Iterable[dict]) -> Path:
    path.write_text("\n".join(json.dumps(row, ensure_ascii=False) for row in rows), "utf-8")
    return path


class Finished(NamedTuple):
    result: Any  # the JSON on its last lines, if any
    seconds: float
    megabytes: float  # resident, at its peak


def measure(
    module: str,
    *arguments: Any,
    environment: dict[str, str] | None = None,
    limit: float = threading.TIMEOUT_MAX,
) -> Finished:
    """Runs a module in a process of its own, for at most `limit` seconds."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    os.sync()  # Writing an earlier checkpoint out would slow this timing.
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, env=os.environ | (environment or {}), stdout=out, stderr=errors
        )
        alarm = threading.Timer(limit, process.kill)
        alarm.daemon = True
        alarm.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        alarm.cancel()
        if seconds >= limit:
            raise subprocess.TimeoutExpired(command, limit)
        out.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()[-3000:]}")
        _, brace, rest = ("\n" + out.read()).rpartition("\n{")
    return Finished(json.loads(brace + rest) if brace else None, seconds, usage.ru_maxrss / 1024)


def run_module(module: str, *arguments: Any, environment: dict[str, str] | None = None) -> Any:
    return measure(module, *arguments, environment=environment).result


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def never_compiled(folder: Path) -> dict[str, str]:
    """The environment of a machine on which bert-jax has not run before."""
    return {"JAX_COMPILATION_CACHE_DIR": tempfile.mkdtemp(dir=folder)}


class Row(NamedTuple):
    """One comparison. For a rate more is better; for anything else, less."""

    measure: str
    ours: float
    peer: str
    theirs: float
    target: float | None
    of_limit: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if "/s" in self.measure else self.theirs / self.ours

    @property
    def is_met(self) -> bool:
        return self.ratio >= (self.target or 0) or (self.of_limit or 0) >= 0.8


Cases = Iterator[tuple[str, Callable[[Path], Iterable[Row]]]]  # a name; rows, given a folder


class Table:
    """Prints Markdown, a row as soon as it is known."""

    def __init__(self, *columns: str) -> None:
        self.lines: list[list[str]] = []
        self.row(*columns)
        print(markdown_line(["---"] * len(columns)))

    def row(self, *cells: Any) -> None:
        self.lines.append([str(cell) for cell in cells])
        print(markdown_line(self.lines[-1]), flush=True)


def markdown_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def against(ours: float, theirs: float) -> str:
    """A peer's rate, and ours as a multiple of it."""
    return f"{theirs:,.0f} ({ours / theirs:.2f}x)"
