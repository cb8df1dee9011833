"""The inputs of a command: a file, a pipe, or lines typed at a terminal."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from bert_jax.data.inputs import Input


@contextmanager
def as_file(source: str | None) -> Iterator[str]:
    """Standard input is spooled to a file, so that the same readers serve it."""
    if source not in (None, "-"):
        yield str(source)
        return
    with tempfile.TemporaryDirectory() as folder:
        with open(path := f"{folder}/stdin", "wb") as file:  # noqa: PTH123
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield path


def typed_inputs() -> Iterator[Input]:
    """A line is a text, or a pair with a tab between."""
    for line in sys.stdin:
        text, tab, pair = line.rstrip("\n").partition("\t")
        yield Input(text, pair if tab else None, where="the line")
