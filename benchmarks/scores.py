"""Default fine-tunes beside their peers: test scores, and the seconds of whole commands."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import (
    KEEP_FREED_MEMORY,
    SHARED_DATA,
    Table,
    flags,
    measure,
    never_compiled,
    require,
    scratch,
)
from benchmarks.jobs import JOBS, Job
from benchmarks.machine import machine

Result = dict[str, float]  # the `eval` and `test` scores, `seconds` and `megabytes`
_FIRST_RATES = {"minilm": 2e-4, "base": 5e-5}
_COLUMNS = "Data", "Model", "Test metric", "bert-jax", "Seconds", "Peer", "Its score", "Its seconds"


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("jobs", nargs="+", choices=JOBS)
    arguments.add_argument("--size", default="minilm", choices=_FIRST_RATES)
    arguments.add_argument("--rows", type=int, help="train on a sample of this many")
    arguments.add_argument(
        "--peers", nargs="*", default=["trainer"], choices=("trainer", "linear", "setfit")
    )
    arguments.add_argument("--rate", type=float, help="Trainer's best, to spare the search for it")
    options = arguments.parse_args()
    require(SHARED_DATA)

    print(f"{machine()}\n")
    table = Table(*_COLUMNS, "Speed-up", "Peak MB", "Its peak")
    for name in options.jobs:
        job = JOBS[name]
        with scratch() as folder:
            files = job.write(folder, options.rows)
            own = ours(job, options.size, files)
            cells = name, options.size, job.metric, f"{own['test']:.3f}", f"{own['seconds']:.0f}"
            for peer in options.peers:
                if peer == "trainer":
                    theirs = trainer(job, options.size, folder, options.rate)
                    peer = f"Trainer at {theirs['rate']:g}"
                else:
                    theirs = _peer("few_shot_peer", peer, job.model(options.size), folder)
                speed_up = f"{theirs['seconds'] / own['seconds']:.1f}x"
                memory = (f"{side['megabytes']:,.0f}" for side in (own, theirs))
                table.row(
                    *cells,
                    peer,
                    f"{theirs['test']:.3f}",
                    f"{theirs['seconds']:.0f}",
                    speed_up,
                    *memory,
                )


def ours(job: Job, size: str, files: dict[str, Path]) -> Result:
    folder = files["train"].parent
    keys = {"init_from": job.model(size)} | {f"data.{split}": files[split] for split in files}
    command = "bert_jax.train", "--config", job.task, "--workdir", folder / "run", *flags(keys)
    summary, seconds, megabytes = measure(*command, environment=never_compiled(folder))
    scores = {split: summary[split][job.metric] for split in ("eval", "test")}
    return scores | {"seconds": seconds, "megabytes": megabytes}


def trainer(job: Job, size: str, folder: Path, known_rate: float | None) -> Result:
    """The run at the best rate. The time of the search does not count."""

    def run(rate: float) -> Result:
        options = f"--rate={rate}", f"--metric={job.metric}"
        options += ("--batch=8",) if job.task == "span" else ()
        result = _peer("trainer_peer", job.model(size), folder, *options)
        print(f"  Trainer at {rate:g}: {result}", file=sys.stderr)
        return result | {"rate": rate}

    return run(known_rate) if known_rate else best_rate(run, _FIRST_RATES[size])


def best_rate(run: Callable[[float], Result], first: float) -> Result:
    """Doubles or halves the rate until the dev score is lower on both sides of the best."""
    results = {0: run(first)}
    while True:
        best = max(results, key=lambda power: results[power]["eval"])
        untried = [power for power in (best + 1, best - 1) if power not in results]
        if not untried:
            return results[best]
        results[untried[0]] = run(first * 2 ** untried[0])


def _peer(module: str, *arguments: object) -> Result:
    result, seconds, megabytes = measure(
        f"benchmarks.{module}", *arguments, environment=KEEP_FREED_MEMORY
    )
    return result | {"seconds": seconds, "megabytes": megabytes}


if __name__ == "__main__":
    main()
