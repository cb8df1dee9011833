"""The inputs of a command: a file, a pipe, or lines typed at a terminal."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from bert_jax.errors import UserError
from bert_jax.readers.files import is_pipe
from bert_jax.readers.inputs import Input
from bert_jax.readers.labelled.sources import Inputs
from bert_jax.readers.unicode import from_system
from bert_jax.system.console import say, say_left_out


@contextmanager
def command_inputs(source: str | None, open_source: Callable[[str], Inputs]) -> Iterator[Inputs]:
    """Says what the inputs are, and afterwards what was left out of them."""
    with _as_file(source or "-") as (file, folder):
        try:
            inputs = open_source(folder + file)
            say(f"Input: {inputs.describe().replace(folder, '')}")
            yield inputs
        except UserError as error:
            raise UserError(str(error).replace(folder, "")) from None
    say_left_out(file, inputs.left_out)
    for rows, count in inputs.empty.named().items():
        say(f"Read as empty texts: {count:,} {rows}.")


@contextmanager
def _as_file(source: str) -> Iterator[tuple[str, str]]:
    """A pipe is spooled, so that the same readers serve it. Gives a name and its folder."""
    if source != "-" and not is_pipe(source):
        yield source, ""
        return
    name = "standard input" if source == "-" else "the pipe"
    with (
        tempfile.TemporaryDirectory() as folder,
        nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as pipe,
    ):
        with Path(folder, name).open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield name, folder + os.sep


def typed_inputs() -> Iterator[Input]:
    """A line is a text, or a pair with a tab between."""
    for line in sys.stdin:
        text, tab, pair = from_system(line).rstrip("\n").partition("\t")
        yield Input(text, pair if tab else None, where="the line")
