"""Every side of every case compiles at once, in a process of its own. Then each has the machine to
itself in turn."""

import faulthandler
import importlib
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

AT_ONCE = {"ours": 12, "peers": 5}  # Workers that prepare together must fit in the GPU's memory.


class Case(NamedTuple):
    name: str
    unit: str
    function: str  # in both `ours` and `peers`
    arguments: tuple


def rates(cases: list[Case], folder: Path, *sides: str) -> Iterator[tuple[Case, dict[str, float]]]:
    """Each case's rates by contender. A worker that fails shows its log and gives none."""
    context, workers = multiprocessing.get_context("spawn"), {}
    rooms = {side: context.Semaphore(AT_ONCE[side]) for side in sides}
    for number, (case, side) in enumerate(product(cases, rooms)):
        (pipe, theirs), log = context.Pipe(), folder / f"worker-{number}.log"
        arguments = side, case, folder, log, theirs, rooms[side]
        (process := context.Process(target=_serve, args=arguments, daemon=True)).start()
        theirs.close()
        workers[case.name, side] = process, pipe, log
    for _, pipe, _ in workers.values():
        with suppress(EOFError):
            pipe.recv()
    for case in cases:
        found = {}
        for process, pipe, log in (workers[case.name, side] for side in rooms):
            try:
                pipe.send("go")
                found |= pipe.recv()
            except (EOFError, OSError):
                process.join()  # It is still writing its traceback.
                print(f"{case.name} failed:\n{log.read_text()[-2000:]}", file=sys.stderr)
            process.kill()
            process.join()
        yield case, found


def _serve(side: str, case: Case, folder: Path, log: Path, pipe: Any, room: Any) -> None:
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    faulthandler.enable()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    function = getattr(importlib.import_module(f"benchmarks.gpu.{side}"), case.function)
    with room:
        measure = function(folder, *case.arguments)
    pipe.send("ready")
    pipe.recv()
    pipe.send(measure())
