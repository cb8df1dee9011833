"""Progress messages. They go to stderr, which leaves stdout to results."""

import sys
from collections.abc import Mapping

_muted = False


def say(message: str) -> None:
    if not _muted:
        print(message, file=sys.stderr, flush=True)


def mute(muted: bool) -> None:
    global _muted
    _muted = muted


def say_left_out(source: object, counts: Mapping[str, int]) -> None:
    for reason, count in counts.items():
        if count:
            say(f"Left out of {source}: {count:,} {reason}.")
