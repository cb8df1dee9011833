"""Score a model on data, and print its metrics as one JSON object."""

from bert_jax.cli import command, flags


def main(argv: flags.Arguments = None) -> None:
    arguments = flags.parser("evaluate", __doc__)
    arguments.add_argument("model", metavar="MODEL", help=flags.MODEL_HELP)
    arguments.add_argument("data", metavar="DATA", help="files, or the held-out part of records")
    flags.add_data_flags(arguments, "text", "text_pair", "label", "no_label", *flags.FORMAT_FLAGS)
    flags.add_data_flags(arguments, "label_names", "decimal", "layout", "limit")
    flags.add_precision_flag(arguments)
    flags.add_search_flags(arguments)
    options = arguments.parse_args(argv)
    data = flags.data_settings(options)

    from bert_jax.inference.encoder import load

    asked = vars(data) | flags.given(options, "beams", "max_tokens")
    command.show(load(options.model, options.precision).evaluate(options.data, **asked))


if __name__ == "__main__":
    command.run(main)
