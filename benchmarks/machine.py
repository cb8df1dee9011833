"""The machine that the benchmarks run on."""

import datetime
import functools
import importlib.metadata
from typing import NamedTuple

from benchmarks.common import run_module
from benchmarks.results import Run

_PACKAGES = ("jax", "torch", "transformers", "onnxruntime", "gensim")


class Machine(NamedTuple):
    hardware: str
    name: str
    precision: str

    def __str__(self) -> str:
        return f"On {self.name}, bert-jax and the tuned peers compute in {self.precision}."


@functools.cache
def machine() -> Machine:
    return Machine(**run_module("benchmarks.probe", "describe"))


@functools.cache
def matrix_rate() -> float:
    """In FLOP/s. Over a model's FLOPs, it gives the limit of that model's speed."""
    return run_module("benchmarks.probe", "matrix_rate")["rate"]


def this_run(note: str = "") -> Run:
    installed = {package.name: package.version for package in importlib.metadata.distributions()}
    return Run(
        hardware=machine().hardware,
        machine=f"{machine().name} ({matrix_rate() / 1e9:,.0f} GFLOP/s)",
        precision=machine().precision,
        software=", ".join(f"{name} {installed[name]}" for name in _PACKAGES if name in installed),
        date=datetime.date.today().isoformat(),
        note=note,
    )
