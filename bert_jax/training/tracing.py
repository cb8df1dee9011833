"""A profiler trace of a few steps, on request."""

from collections.abc import Generator, Iterable
from itertools import islice
from pathlib import Path
from typing import TypeVar

import jax

from bert_jax.system.console import say
from bert_jax.system.storage import remove_folder
from bert_jax.system.writing import whole_folder

Item = TypeVar("Item")
_FIRST_STEPS = 5  # They load programs and fill caches, which later steps do not.


def traced(batches: Iterable[Item], steps: int, folder: Path) -> Generator[Item]:
    """Passes batches through, and traces whatever is done with `steps` of them."""
    batches = iter(batches)
    yield from islice(batches, _FIRST_STEPS)
    for first in islice(batches, 1):
        _wait_for_devices()
        remove_folder(folder)
        with whole_folder(folder) as draft, jax.profiler.trace(draft, create_perfetto_trace=True):
            yield first
            yield from islice(batches, steps - 1)
            _wait_for_devices()
        say(f"Saved a profiler trace in {folder}")
        yield from batches
        return
    say(f"No profiler trace was taken: the run ended within its first {_FIRST_STEPS} steps.")


def _wait_for_devices() -> None:
    jax.block_until_ready(jax.live_arrays())
