"""Cutting a stream into lists of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")
CHUNK_CHARACTERS = 2_000_000


def chunked(items: Iterable[Item], size: Callable[[Any], int] = len) -> Iterator[list[Item]]:
    """Chunks of a fixed size, whatever the number of cores."""
    chunk: list[Item] = []
    total = 0
    for item in items:
        chunk.append(item)
        total += size(item)
        if total >= CHUNK_CHARACTERS:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk
