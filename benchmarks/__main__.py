"""Times bert-jax beside its peers, and records each case in docs/performance.md."""

import argparse
import re

from benchmarks import data, finetune, generate, inference, page, pretrain, word2vec
from benchmarks.common import SHARED_DATA, Table, require, scratch
from benchmarks.machine import machine, this_run
from benchmarks.tables import COLUMNS, cells


def main() -> None:
    arguments = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    arguments.add_argument("only", nargs="?", default="", help="a pattern that cases must match")
    arguments.add_argument("--list", action="store_true", help="only name the cases")
    page.add_output(arguments)
    options = arguments.parse_args()
    parts = pretrain, finetune, inference, data, word2vec, generate
    cases = [case for part in parts for case in part.cases() if re.search(options.only, case[0])]
    if options.list:
        print(*dict(cases), sep="\n")
        return
    require(SHARED_DATA)
    run = this_run()
    print(f"{machine()}\n")
    table = Table(*COLUMNS)
    for name, measure in cases:
        with scratch() as folder:
            rows = list(measure(folder))
        for number, result in enumerate(page.record(options.output, run, name, rows)):
            table.row("" if number else name, *cells(result, run.precision))


if __name__ == "__main__":
    main()
