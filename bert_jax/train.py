"""Train a model, first making whatever it lacks. Run again to resume."""

import dataclasses

from bert_jax import cli


def main(argv: cli.Arguments = None) -> None:
    arguments = cli.parser("train", __doc__)
    arguments.add_argument("--workdir", help="the run's folder (default: runs/<config name>)")
    arguments.add_argument(
        "--dry-run", action="store_true", help="print the config, audit and plan; write nothing"
    )
    options, settings = cli.parse_with_config(arguments, argv)

    from bert_jax.fitting import dry_run, fit
    from bert_jax.presets import config_name

    if options.dry_run:
        cli.show(dataclasses.asdict(dry_run(settings)))
    else:
        cli.show(fit(settings, options.workdir or f"runs/{config_name(options.config)}"))


if __name__ == "__main__":
    cli.run(main)
