"""One input to a model, as a file or a caller gives it."""

from collections.abc import Iterable
from typing import NamedTuple

from bert_jax.errors import UserError

MAX_ALIGNED_LENGTH = 20_000_000


class Input(NamedTuple):
    text: str  # for a question, the question
    pair: str | None = None  # for a question, its context
    label: tuple | None = None  # label cells; a tag for each unit; or (text, start) of each answer
    units: tuple[tuple[int, int], ...] | None = None  # the words or characters of `text` to tag
    where: str = ""  # "FILE, line N", for messages
    kept: tuple[str, ...] = ()  # cells to copy to the output

    @property
    def cost(self) -> int:
        """Its characters, and at least what a prediction weighs: it bounds a chunk's memory."""
        return max(len(self.text) + len(self.pair or ""), 128)


def require_alignable(inputs: Iterable[Input]) -> None:
    """Where outputs point into an input, all of it is held, at hundreds of bytes a character."""
    if huge := next((item for item in inputs if item.cost > MAX_ALIGNED_LENGTH), None):
        raise UserError(
            f"{huge.where}: one input of over {MAX_ALIGNED_LENGTH:,} characters. Split it up."
        )
