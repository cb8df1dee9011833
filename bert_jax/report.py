"""Write one HTML page about a run, or about several side by side."""

from pathlib import Path

from bert_jax.cli import command, flags
from bert_jax.system.storage import as_path

FILE_NAME = "report.html"


def main(argv: flags.Arguments = None) -> None:
    arguments = flags.parser("report", __doc__)
    arguments.add_argument("workdirs", metavar="WORKDIR", nargs="+", help="finished or not")
    arguments.add_argument(
        "--output",
        type=as_path,
        metavar="FILE",
        help=f"default: {FILE_NAME} in the workdir, or in the current folder for several",
    )
    options = arguments.parse_args(argv)

    from bert_jax.reporting.page import write_page
    from bert_jax.reporting.runs import read_runs

    runs = read_runs(options.workdirs)
    output = options.output or (runs[0].path if len(runs) == 1 else Path()) / FILE_NAME
    write_page(runs, output)
    print(output)


if __name__ == "__main__":
    command.run(main)
