"""Times bert-jax beside its peers, and prints one table. docs/performance.md gives the method."""

import argparse
import re

from benchmarks import data, finetune, generate, inference, pretrain, word2vec
from benchmarks.common import SHARED_DATA, Table, machine, require, scratch


def main() -> None:
    arguments = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    arguments.add_argument("only", nargs="?", default="", help="a pattern that cases must match")
    arguments.add_argument("--list", action="store_true", help="only name the cases")
    options = arguments.parse_args()
    parts = pretrain, finetune, inference, data, word2vec, generate
    cases = [case for part in parts for case in part.cases() if re.search(options.only, case[0])]
    if options.list:
        print(*dict(cases), sep="\n")
        return
    require(SHARED_DATA)
    print(f"{machine()['backend']}: {machine()['rate'] / 1e9:,.0f} GFLOP/s in bfloat16\n")
    table = Table("Work", "Measure", "bert-jax", "Peer", "Theirs", "Ratio", "Of limit", "Target")
    for name, rows in cases:
        with scratch() as folder:
            for number, row in enumerate(rows(folder)):
                table.row(
                    "" if number else name,
                    row.measure,
                    figure(row.ours),
                    row.peer,
                    figure(row.theirs),
                    f"{row.ratio:.2f}",
                    f"{row.of_limit:.0%}" if row.of_limit else "",
                    f"{row.target:.2g}, {'met' if row.is_met else '**short**'}"
                    if row.target
                    else "",
                )


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    main()
