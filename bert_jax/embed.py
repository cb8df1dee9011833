"""Write a vector for each text of a file or standard input, as a NumPy array."""

import typing
from functools import partial

from bert_jax.cli import command, flags
from bert_jax.config import PoolingName
from bert_jax.system.storage import as_path
from bert_jax.system.writing import require_absent


def layer_choice(text: str) -> int | list[int]:
    return [int(part) for part in text.split(",") if part] if "," in text else int(text)


def main(argv: flags.Arguments = None) -> None:
    arguments = flags.parser("embed", __doc__)
    flags.add_model_and_file(arguments)
    arguments.add_argument(
        "--output", required=True, type=as_path, metavar="X.npy", help="a new file"
    )
    arguments.add_argument(
        "--pooling",
        choices=typing.get_args(PoolingName),
        help="default: mean, or a sentence-transformers model's own pooling and normalisation",
    )
    arguments.add_argument(
        "--layers",
        type=layer_choice,
        default=1,
        help="concatenate the last N, or a list such as 0,6,12 where 0 is the embeddings",
    )
    arguments.add_argument("--normalize", action="store_true", default=None, help="to length 1")
    options = arguments.parse_intermixed_args(argv)
    data = flags.data_settings(options)
    require_absent(options.output)

    from bert_jax.cli.output import write_vectors
    from bert_jax.cli.stdin import command_inputs
    from bert_jax.inference.encoder import load
    from bert_jax.readers.labelled.sources import open_inputs

    model = load(options.model, options.precision)
    trained = dict(model.head.columns) if model.head.form == "text" else {}
    if data.text:
        trained.pop("text_pair", None)
    read = partial(open_inputs, form="text", data=data, trained=trained, finds_pairs=False)
    with command_inputs(options.file, read) as inputs:
        parts = model.embeddings(inputs, options.pooling, options.layers, options.normalize)
        rows, width = write_vectors(parts, options.output)
    print(f"{options.output}: {rows:,} vectors of {width:,}")


if __name__ == "__main__":
    command.run(main)
