"""Progress messages. They go to stderr, which leaves stdout to results."""

import sys

_muted = False


def say(message: str) -> None:
    if not _muted:
        print(message, file=sys.stderr, flush=True)


def mute(muted: bool) -> None:
    global _muted
    _muted = muted
