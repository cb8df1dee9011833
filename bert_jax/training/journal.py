"""Reading each step's report: its losses, its health and its time."""

import math
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from bert_jax.devices.hardware import steps_ahead
from bert_jax.errors import Diverged, UserError
from bert_jax.tasks.common.objective import Tally
from bert_jax.training.evaluation import loss_means
from bert_jax.training.step import Report
from bert_jax.training.writers import Writers


@dataclass
class Progress:
    """Saved with each checkpoint, so that a resumed run logs what an unbroken one would."""

    step: int = 0
    tokens: int = 0
    timed_tokens: int = 0  # without each start's first step, which compiles
    timed_seconds: float = 0
    wall_seconds: float = 0
    losses: dict[str, list[float]] = field(default_factory=dict)  # sums since the last log
    linear_head: dict[str, float] = field(default_factory=dict)  # held-out scores before step 1
    trial: dict[str, Any] = field(default_factory=dict)  # held-out scores of a trial run

    @property
    def tokens_per_second(self) -> float:
        return self.timed_tokens / self.timed_seconds if self.timed_seconds else 0.0


class Journal:
    def __init__(
        self, progress: Progress, writers: Writers | None, steps: int, peak_speed: float | None
    ) -> None:
        """`peak_speed` is the tokens a second that the devices' peak FLOPs would give."""
        self.progress, self._writers, self._steps = progress, writers, steps
        self._peak_speed = peak_speed
        self._unread: deque[Report] = deque()
        self._latest: dict[str, float] = {}
        self.signal = 0  # that some host has received
        self._clock: float | None = None

    def add(self, report: Report) -> None:
        self._unread.append(jax.copy_to_host_async(report) if steps_ahead() else report)
        while len(self._unread) > (steps_ahead() if self._clock else 0):
            self._read(self._unread.popleft())

    def catch_up(self) -> None:
        while self._unread:
            self._read(self._unread.popleft())

    def resume_timing(self) -> None:
        """Evaluation and saving are not training time."""
        self._clock = time.perf_counter()

    def log(self, held_out: dict[str, float]) -> None:
        """Writes the mean losses since the last log."""
        progress = self.progress
        values = loss_means({name: Tally(*sums) for name, sums in progress.losses.items()})
        speed = progress.tokens_per_second
        values |= self._latest | {"tokens": progress.tokens, "tokens_per_second": speed}
        if self._peak_speed:
            values["share_of_peak"] = speed / self._peak_speed
        tokens_left = progress.tokens / progress.step * (self._steps - progress.step)
        if self._writers:
            self._writers.write(progress.step, values, held_out, tokens_left / (speed or math.inf))
        progress.losses = {}

    def _read(self, report: Report) -> None:
        losses, norm, rate, tokens, self.signal = jax.tree.map(
            lambda x: np.asarray(x).item(), report
        )
        progress, now = self.progress, time.perf_counter()
        progress.step += 1
        progress.tokens += tokens
        if self._clock:
            progress.timed_tokens += tokens
            progress.timed_seconds += now - self._clock
        self._clock = now

        # A task's own rule may drop all of a short step's text by chance.
        must_count = norm is not None or progress.step == 1
        if must_count and not any(tally.weight for tally in losses.values()):
            raise UserError(
                f"Step {progress.step:,} has nothing to learn from: none of its tokens or labels "
                "count. Check the data and the tokenizer."
            )
        loss = loss_means(losses)["loss"]
        if not math.isfinite(loss + (norm or 0)):
            gradient = "" if norm is None else f" and the gradient's norm {norm}"
            raise Diverged(f"At step {progress.step:,} the loss is {loss}{gradient}")
        for name, tally in losses.items():
            total, weight = progress.losses.get(name, (0, 0))
            progress.losses[name] = [total + tally.total, weight + tally.weight]
        self._latest = {"learning_rate": rate} | ({} if norm is None else {"gradient_norm": norm})
        if self._writers:
            self._writers.advance(progress.step, loss, progress.tokens_per_second)
