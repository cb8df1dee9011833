"""From tags to entities, in the IOB1, IOB2 and IOBES schemes, as the CoNLL script reads them."""

from collections.abc import Iterable, Iterator, Sequence

_PREFIXES = ("B-", "I-", "E-", "S-")


def marks_entities(labels: Iterable[str]) -> bool:
    return any(label.startswith(_PREFIXES) or label == "B" for label in labels)


def entities(tags: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """(type, start, stop) of each. An `I-` that continues nothing starts an entity."""
    kind, start, closed = None, 0, True
    for place, tag in enumerate([*tags, "O"]):
        mark, name = tag[0], None if tag == "O" else tag[2:] or "_"
        if closed or mark in "BS" or name != kind:
            if kind is not None:
                yield kind, start, place
            kind, start = name, place
        closed = mark in "ESO"
