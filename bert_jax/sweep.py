"""Train one config with several seeds, rates or folds, and compare them. Run again to resume."""

from bert_jax.cli import command, flags


def main(argv: flags.Arguments = None) -> None:
    arguments = flags.parser("sweep", __doc__)
    arguments.add_argument("--seeds", help="a comma list, such as 0,1,2")
    arguments.add_argument("--rates", help="a comma list of learning rates")
    arguments.add_argument("--folds", type=int, help="cross-validate over this many folds")
    arguments.add_argument("--workdir", help="for all runs (default: runs/<config name>-sweep)")
    options, settings = flags.parse_with_config(arguments, argv)
    if not (options.seeds or options.rates or options.folds):
        arguments.error("give --seeds, --rates or --folds")

    from bert_jax.fitting.sweep import sweep, variants_of
    from bert_jax.presets import config_name

    variants = variants_of(options.seeds, options.rates, options.folds)
    workdir = options.workdir or f"runs/{config_name(options.config)}-sweep"
    command.show(sweep(settings, variants, workdir))


if __name__ == "__main__":
    command.run(main)
