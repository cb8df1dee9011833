"""Times training and inference on a GPU beside PyTorch. docs/performance.md gives the method."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import page
from benchmarks.common import Row, Table, against, flags, measure, never_compiled, scratch
from benchmarks.gpu import inputs
from benchmarks.gpu.candidates import CANDIDATES
from benchmarks.gpu.workers import Case, rates
from benchmarks.machine import machine, matrix_rate, this_run


def cases(options: argparse.Namespace) -> Iterator[Case]:
    usual, large = options.sizes[0], options.sizes[-1]
    shapes = [(usual, 128, (0, 0))]  # with hidden and attention dropout
    shapes += [(usual, length, (0.1, rate)) for rate in (0, 0.1) for length in (128, 512)]
    shapes += [(large, 128, (0.1, 0)), (large, 512, (0.1, 0.1))] if large != usual else []
    for size, length, dropouts in shapes:
        name = f"pretrain {size}; length {length}; dropout {dropouts[0]}, {dropouts[1]}"
        yield Case(name, "tokens/s", "pretrain", (size, length, dropouts, options.tokens))
    for kind in inputs.WORDS:
        yield Case(f"classify {usual}; {kind} texts", "tokens/s", "fine_tune", (kind,))
    for kind, count in (("short", 2 * options.texts), ("long", options.texts // 2)):
        yield Case(f"embed {usual}; {count:,} {kind} texts", "texts/s", "embed", (kind, count))
    yield Case(f"one text {usual}", "calls/s", "one_text", (min(200, options.texts),))


def whole_commands(folder: Path, table: Table, name: str) -> list[Row]:
    """Three epochs at batch 32, with an evaluation after each, from a file to a saved model."""
    data, cache = folder / "short", never_compiled(folder)
    keys = {f"data.{split}": data / f"{split}.jsonl" for split in ("train", "eval")}
    steps = len((data / "train.jsonl").read_bytes().splitlines()) // 32 + 1
    keys |= {"init_from": folder / "model", "train.epochs": 3, "train.eval_every": steps}
    command = "bert_jax.train", "--config", "classify:plain", *flags(keys), "--workdir"
    first, later = (measure(*command, folder / run, environment=cache).seconds for run in "12")
    peer = "benchmarks.trainer_peer", folder / "model", data
    eager = measure(*peer).seconds
    finished = {"Trainer": eager}
    try:  # Once it is slower than the eager one, nobody would choose it.
        cache = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}
        seconds = measure(*peer, "--compiled", environment=cache, limit=2 * eager).seconds
        finished["compiled Trainer"], compiled = seconds, f"{seconds:.1f}"
    except subprocess.TimeoutExpired:
        compiled = f"over {2 * eager:.0f}"
    rows = []
    for turn, ours in (("first", first), ("later", later)):
        peers = f"compiled {compiled}; eager {eager:.1f} ({eager / ours:.2f}x)"
        table.row(f"{name}; {turn} command", "seconds", f"{ours:.1f}", peers)
        rows += [Row(f"seconds, {turn} command", ours, *side, None) for side in finished.items()]
    return rows


def record(options: argparse.Namespace, case: str, rows: list[Row]) -> None:
    if machine().hardware == "GPU":  # On a CPU, this benchmark is only rehearsed.
        run = this_run(f"A step of pretraining has {options.tokens:,} tokens.")
        page.record(options.output, run, case, rows)


def beside_peers(options: argparse.Namespace, folder: Path) -> list[str]:
    """Prints and records the table, and returns the cases that failed."""
    if machine().hardware == "GPU":
        matrix_rate()  # It is cached now, before the workers fill the GPU.
    print(f"{machine()}\n")
    table, failed = Table("Work", "Measure", "bert-jax", "Peers"), []
    chosen = [case for case in cases(options) if re.search(options.only, case.name)]
    for case, found in rates(chosen, folder, "ours", "peers"):
        ours, _ = found.pop("bert-jax", None), found.pop("compiling", None)
        if ours and found:
            peers = "; ".join(f"{peer} {against(ours, rate)}" for peer, rate in found.items())
            table.row(case.name, case.unit, f"{ours:,.0f}", peers)
            rows = [Row(case.unit, ours, peer, rate, None) for peer, rate in found.items()]
            record(options, case.name, rows)
        else:
            failed.append(case.name)
    name = f"whole fine-tune {options.sizes[0]}; {options.texts:,} texts"
    if re.search(options.only, name):
        record(options, name, whole_commands(folder, table, name))
    return failed


def among_candidates(options: argparse.Namespace, folder: Path) -> list[str]:
    table, failed = Table("Work", "tokens/s", "Processor seconds to compile"), []
    usual = f"pretrain {options.sizes[0]}; length 128; dropout 0.1, 0$|classify.*short"
    varied = (
        case._replace(name=f"{case.name}; {name}", arguments=(*case.arguments, candidate))
        for case in cases(options)
        if re.search(usual, case.name)
        for name, candidate in CANDIDATES.items()
    )
    chosen = [case for case in varied if re.search(options.only, case.name)]
    for case, found in rates(chosen, folder, "ours"):
        if found:
            table.row(case.name, f"{found['bert-jax']:,.0f}", f"{found['compiling']:.0f}")
        else:
            failed.append(case.name)
    return failed


def main() -> None:
    arguments = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    arguments.add_argument("only", nargs="?", default="", help="a pattern that cases must match")
    arguments.add_argument("--candidates", action="store_true", help="time our own alternatives")
    arguments.add_argument("--sizes", nargs="+", default=["base", "large"])
    arguments.add_argument("--tokens", type=int, default=32_768, help="in a step of pretraining")
    arguments.add_argument("--texts", type=int, default=10_000, help="to fine-tune on")
    page.add_output(arguments)
    options = arguments.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"

    with scratch() as folder:
        inputs.write(folder, options.sizes[0], options.texts)
        failed = (among_candidates if options.candidates else beside_peers)(options, folder)
    if failed:
        sys.exit(f"These cases failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
