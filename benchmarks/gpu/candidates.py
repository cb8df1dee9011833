"""Ways to compute a step, among which `--candidates` helps to choose."""

from typing import NamedTuple


class Candidate(NamedTuple):
    attention: str = "auto"
    precision: str = "auto"
    scan: bool = False
    steps: int = 1  # in a dispatch


DEFAULT = Candidate()
CANDIDATES = {
    "default": DEFAULT,
    "plain": Candidate("plain"),
    "hopper": Candidate("hopper"),
    "hopper and float8": Candidate("hopper", "float8"),
    "scan": Candidate(scan=True),
    "10 steps a dispatch": Candidate(steps=10),
}
