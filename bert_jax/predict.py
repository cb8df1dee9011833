"""Run a model on a file or standard input, and print a line for each input."""

import itertools
import sys
from functools import partial

from bert_jax.cli import command, flags
from bert_jax.system.storage import as_path
from bert_jax.system.writing import require_absent


def main(argv: flags.Arguments = None) -> None:
    arguments = flags.parser("predict", __doc__)
    flags.add_model_and_file(arguments)
    arguments.add_argument(
        "--output", type=as_path, help="a new file: .csv or .tsv, else JSON Lines"
    )
    arguments.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="copy a column to the output"
    )
    arguments.add_argument(
        "--top_k", type=int, help="candidates for each [MASK] (5), or nearest words (10)"
    )
    arguments.add_argument(
        "--unanswerable",
        action="store_true",
        default=None,
        help="let an imported model abstain from answering",
    )
    arguments.add_argument(
        "--keep_spaces", action="store_true", default=None, help="spacing: only add spaces"
    )
    flags.add_search_flags(arguments)
    options = arguments.parse_intermixed_args(argv)
    data = flags.data_settings(options)
    if options.output:
        require_absent(options.output)

    from bert_jax.cli.output import write_predictions
    from bert_jax.cli.stdin import command_inputs, typed_inputs
    from bert_jax.inference.encoder import load
    from bert_jax.readers.labelled.sources import open_inputs
    from bert_jax.readers.unicode import from_system

    keep = [name for names in options.keep for name in from_system(names).split(",")]
    model = load(options.model, options.precision)
    asked = flags.given(options, "top_k", "unanswerable", "keep_spaces", "beams", "max_tokens")
    if options.file is None and sys.stdin.isatty():
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        # One at a time, so that each line is answered at once.
        answers = (
            answer for item in typed_inputs() for answer in model.predictions([item], **asked)
        )
        write_predictions(answers, options.output)
        return
    read = partial(
        open_inputs, form=model.head.form, data=data, trained=model.head.columns, keep=keep
    )
    with command_inputs(options.file, read) as inputs:
        originals, copies = itertools.tee(inputs)
        predictions = zip(model.predictions(originals, **asked), copies, strict=True)
        write_predictions(
            (_with_kept(p, keep, item.kept) for p, item in predictions), options.output
        )


def _with_kept(prediction: dict | str, names: list[str], cells: tuple[str, ...]) -> dict | str:
    if not names:
        return prediction
    fields = {"text": prediction} if isinstance(prediction, str) else prediction
    kept = (f"input_{name}" if name in fields else name for name in names)
    return dict(zip(kept, cells, strict=True)) | fields


if __name__ == "__main__":
    command.run(main)
