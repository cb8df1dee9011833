"""Progress messages. They go to stderr, which leaves stdout to results."""

import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
