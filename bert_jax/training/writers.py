"""Where a run's figures go: metrics.jsonl, TensorBoard and the terminal."""

import json
import sys
import time
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from rich import progress
from rich.console import Console

from bert_jax.system.console import say
from bert_jax.system.mirror import Mirror
from bert_jax.system.storage import to_json
from bert_jax.system.writing import write_text
from bert_jax.training.tensorboard import Board

SEND_SECONDS = 30
_BASELINES = {"trivial": "a constant", "tf_idf": "TF-IDF", "linear_head": "the frozen model"}


class Writers(ExitStack):
    def __init__(self, metrics: Path, tensorboard: Path, done: int, steps: int) -> None:
        """Whatever an earlier attempt logged after step `done` is dropped: it is about to recur."""
        super().__init__()
        self._steps = steps
        kept = "".join(to_json(line) + "\n" for line in read_metrics(metrics, done))
        self._mirror, self._sent = self.enter_context(Mirror(metrics.parent)), time.monotonic()
        metrics, tensorboard = (self._mirror.local / path.name for path in (metrics, tensorboard))
        write_text(metrics, kept)
        self._file = self.enter_context(metrics.open("a", encoding="utf-8"))
        self._board = self.enter_context(closing(Board(tensorboard, done + 1)))
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("compiling", total=steps, completed=done)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self.enter_context(self._bar)
        return self

    def advance(self, step: int, loss: float, tokens_per_second: float) -> None:
        self._bar.update(self._task, completed=step, description=_status(loss, tokens_per_second))

    def write(
        self, step: int, values: dict[str, float], held_out: dict[str, float], seconds_left: float
    ) -> None:
        line = {"step": step} | values | ({"eval": held_out} if held_out else {})
        print(to_json(line), file=self._file, flush=True)
        self._board.write(step, {"train": values, "eval": held_out})
        if time.monotonic() >= self._sent + SEND_SECONDS:
            self._mirror.send_in_background()
            self._sent = time.monotonic()
        if self._bar.disable:
            status = _status(values["loss"], values["tokens_per_second"])
            if "share_of_peak" in values:
                status += f"  {values['share_of_peak']:.0%} of peak"
            say(f"step {step:,}/{self._steps:,}  {status}  {timedelta(0, int(seconds_left))} left")
        if held_out:
            say(f"held out, step {step:,}: {describe_metrics(held_out)}")

    def flush(self) -> None:
        self._mirror.send()
        self._sent = time.monotonic()


def _status(loss: float, tokens_per_second: float) -> str:
    return f"loss {loss:.3f}  {tokens_per_second:,.0f} tokens/s"


def describe_metrics(values: dict[str, Any]) -> str:
    figures = {name: x for name, x in values.items() if isinstance(x, float)}
    return "  ".join(f"{metric_title(name, values)} {x:.4f}" for name, x in figures.items())


def describe_result(scores: dict[str, Any], metric: str | None) -> str:
    """The run's metric with its interval, or else the first that has one, beside the baselines."""
    ranges, simple = scores["intervals"], scores.get("baselines", {})
    name = metric if metric and metric in ranges else next(iter(ranges))
    words = f"{metric_title(name, scores)}: {scores[name]:.3f}"
    words += " (95% interval {low:.3f} to {high:.3f})".format(**ranges[name])
    others = [f"{_BASELINES[kind]} {x[name]:.3f}" for kind, x in simple.items() if name in x]
    return f"{words}; beside it: {', '.join(others)}" if others else words


def metric_title(name: str, scores: dict[str, Any]) -> str:
    """With the class that a figure is of, if there is one."""
    of_class = "positive" in scores and name in ("precision", "recall", "f1")
    return f"{name} ({scores['positive']})" if of_class else name


def read_metrics(path: Path, last_step: float = float("inf")) -> list[dict]:
    lines = []
    with suppress(FileNotFoundError, ValueError):  # A killed run may end in half a line.
        for line in path.read_bytes().splitlines():
            lines.append(json.loads(line))
    return [line for line in lines if line["step"] <= last_step]
