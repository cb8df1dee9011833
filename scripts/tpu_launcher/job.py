"""What a launch is asked to do, and the ways in which it can end."""

from __future__ import annotations

import argparse
import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path


class Failure(Exception):
    """Ends the launch with a message."""


class GcloudError(Failure):
    """May pass: the network was down, or the zone was full."""


class TpuLost(Failure):
    """The TPU cannot train any more, but another one could."""


class GaveUp(Exception):
    """Not a Failure, which deletes the TPU: for all we know, training goes on."""


def say(message: object) -> None:
    print(message, file=sys.stderr)


def config_folder() -> Path:
    return Path.home() / ".config/bert-jax"


@dataclass(frozen=True)
class Job:
    accelerator: str
    image: str
    spot: bool
    arguments: list[str]

    @property
    def digest(self) -> str:
        """Existing TPUs carry this as a label, so the text that is hashed must never change."""
        text = (
            f"Job(accelerator={self.accelerator!r}, image={self.image!r}, "
            f"spot={self.spot!r}, arguments={self.arguments!r})"
        )
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def workdir(self) -> str:
        parser = argparse.ArgumentParser("bert-jax train", add_help=False, allow_abbrev=False)
        parser.add_argument("--workdir", default="runs")
        return parser.parse_known_args(self.arguments)[0].workdir

    @property
    def outlives_tpu(self) -> bool:
        return self.workdir.startswith("gs://")
