"""The one training loop."""

import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from bert_jax.batch import Batch
from bert_jax.training.journal import Journal
from bert_jax.training.regimen import Regimen
from bert_jax.training.step import Report, State

Step = Callable[[State, Batch, int, int], tuple[State, Report]]  # also the steps done, and a signal


class Pause(NamedTuple):
    """What is due after a step. The state is valid only until the loop goes on."""

    step: int
    state: State
    logging: bool
    evaluating: bool
    saving: bool
    signal: int  # that some host has received, and that asks all to save and stop


def train_loop(
    step: Step, state: State, batches: Iterable[Batch], regimen: Regimen, journal: Journal
) -> Generator[Pause]:
    """Makes the steps, and pauses whenever something else is due, and after the last."""
    intervals = regimen.log_every, regimen.eval_every, regimen.checkpoint_every
    with _stop_requests() as requests:
        for number, batch in enumerate(batches, journal.progress.step + 1):
            state, report = step(state, batch, number - 1, max(requests, default=0))
            journal.add(report)

            is_last = number == regimen.steps
            logging, evaluating, saving = (is_last or number % every == 0 for every in intervals)
            stop = 0 if is_last else journal.signal
            if logging or evaluating or saving or stop:
                journal.catch_up()  # Nothing is saved before its step is known to be healthy.
                yield Pause(number, state, logging, evaluating, saving, stop)
                if evaluating or saving:
                    journal.resume_timing()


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
