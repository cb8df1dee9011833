"""The one training loop."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from bert_jax.batch import Batch
from bert_jax.config import TrainSettings
from bert_jax.errors import Interrupted
from bert_jax.training.journal import Journal
from bert_jax.training.step import Report, State


class Hooks(Protocol):
    def step(self, state: State, batch: Batch, done: int, signal: int) -> tuple[State, Report]: ...

    def evaluate(self, state: State) -> dict[str, Any]: ...

    def is_stale(self) -> bool: ...

    def save(self, state: State) -> None: ...


def train_loop(
    state: State,
    batches: Iterable[Batch],
    steps: int,
    train: TrainSettings,
    journal: Journal,
    hooks: Hooks,
) -> State:
    with _stop_requests() as requests:
        for number, batch in enumerate(batches, journal.progress.step + 1):
            state, report = hooks.step(state, batch, number - 1, max(requests, default=0))
            journal.add(report)

            stopping = journal.signal and number < steps
            logging, evaluating, saving = (
                number % (every or steps) == 0 or number == steps
                for every in (train.log_every, train.eval_every, train.checkpoint_every)
            )
            if not (logging or evaluating or saving or stopping):
                continue
            journal.catch_up()  # Nothing is saved before its step is known to be healthy.
            if logging or evaluating:
                journal.log(hooks.evaluate(state) if evaluating else {})
            stale = evaluating and hooks.is_stale()
            if saving or stopping or stale:
                hooks.save(state)
            if stale:
                break
            if stopping:
                raise Interrupted(journal.signal, number)
            if evaluating or saving:
                journal.resume_timing()
    return state


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM, to save the step in hand first. A second one acts at once."""
    requests: list[int] = []
    handlers: dict[int, Any] = {}

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        requests.append(number)
        restore()

    if threading.current_thread() is threading.main_thread():
        handlers = {each: signal.signal(each, note) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requests
    finally:
        restore()
