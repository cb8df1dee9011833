"""Score a model on data, and print its metrics as one JSON object."""

from bert_jax import cli


def main(argv: cli.Arguments = None) -> None:
    arguments = cli.parser("evaluate", __doc__)
    arguments.add_argument("model", metavar="MODEL", help=cli.MODEL_HELP)
    arguments.add_argument("data", metavar="DATA", help="files, or the held-out part of records")
    cli.add_data_flags(arguments, "text", "text_pair", "label", "no_label", *cli.FORMAT_FLAGS)
    cli.add_data_flags(arguments, "label_names", "decimal", "layout", "limit")
    cli.add_precision_flag(arguments)
    cli.add_search_flags(arguments)
    options = arguments.parse_args(argv)
    data = cli.data_settings(options)

    from bert_jax.inference import load

    asked = vars(data) | cli.given(options, "beams", "max_tokens")
    cli.show(load(options.model, options.precision).evaluate(options.data, **asked))


if __name__ == "__main__":
    cli.run(main)
