"""Entity tags, in IOB1, IOB2, IOE, IOBES, BILOU and BMES, written as `B-PER` or as `PER_B`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

UNTYPED = "_"  # the type of a bare mark, as in seqeval
_MARKS = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}
_PREFIXED = re.compile(r"(?P<mark>[BIMELSUbimelsu])([-_](?P<type>.+))?")
_SUFFIXED = re.compile(r"((?P<type>.+)[-_])?(?P<mark>[BIMELSUbimelsu])")
_OUTSIDE_NAMES = ("O", "o", "0", "-", "_")


class EntityTag(NamedTuple):
    mark: str  # B begins an entity, I is inside, E ends it, S is a whole one, O is outside
    type: str


OUTSIDE = EntityTag("O", "")


def parse_tag(tag: str) -> EntityTag | None:
    """None if it is no entity tag. Some parts of speech look like one: `tag_scheme` tells."""
    return OUTSIDE if tag == "O" else _parse(tag, _PREFIXED) or _parse(tag, _SUFFIXED)


def tag_scheme(labels: Iterable[str]) -> dict[str, EntityTag]:
    """The labels that mark a part of an entity. Of a set such as parts of speech, none does."""
    inside = [label for label in dict.fromkeys(labels) if label not in _OUTSIDE_NAMES]
    readings = (
        {label: tag for label in inside if (tag := _parse(label, form))}
        for form in (_PREFIXED, _SUFFIXED)
    )
    scheme = max(readings, key=len)
    marks = defaultdict(set)
    for label, tag in scheme.items():
        marks[tag.type].add(label.upper() if tag.type == UNTYPED else tag.mark)
    bare = marks.pop(UNTYPED, set())
    if len(scheme) == len(inside):
        is_scheme = bool(marks or bare & {"B", "I"})
    else:  # Beside strays such as [PAD], some type must show that it spans words.
        is_scheme = any(len(found & {"B", "I", "E"}) > 1 for found in marks.values())
    return scheme if is_scheme else {}


def entities(
    tags: Sequence[str], scheme: Mapping[str, EntityTag]
) -> Iterator[tuple[str, int, int]]:
    """(type, start, stop) of each, as the CoNLL script reads them.

    An I or E that continues nothing starts an entity. A bare one continues any type.
    """
    current, start, closed = "", 0, True
    for place, tag in enumerate([*tags, "O"]):
        mark, kind = scheme.get(tag, OUTSIDE)
        if closed or mark in "BSO" or kind not in (current, UNTYPED):
            if current:
                yield current, start, place
            current, start = kind, place
        closed = mark in "ESO"


def _parse(tag: str, form: re.Pattern[str]) -> EntityTag | None:
    match = form.fullmatch(tag)
    return EntityTag(_MARKS[match["mark"].upper()], match["type"] or UNTYPED) if match else None
