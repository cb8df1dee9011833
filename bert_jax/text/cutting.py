"""Long texts in parts of bounded size."""

from collections.abc import Iterable, Iterator


def cut_long(lines: Iterable[str], most: int) -> Iterator[str]:
    """Cuts each line that is longer than `most` characters, at a space if it has one."""
    for line in lines:
        start = 0
        while len(line) - start > most:
            limit = start + most
            space = line.rfind(" ", start + 1, limit + 1)
            end = space if space > 0 else limit
            if part := line[start:end].strip():
                yield part
            start = end
        yield line[start:].lstrip()
