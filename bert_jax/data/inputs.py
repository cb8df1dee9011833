"""One input to a model, as a file or a caller gives it."""

from typing import NamedTuple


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
