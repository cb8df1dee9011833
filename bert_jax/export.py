"""Write a model, or a checkpoint of a run, as a Hugging Face folder."""

from bert_jax.cli import command, flags
from bert_jax.system.storage import as_path
from bert_jax.system.writing import require_unused


def main(argv: flags.Arguments = None) -> None:
    arguments = flags.parser("export", __doc__)
    arguments.add_argument("model", metavar="MODEL", help=flags.MODEL_HELP)
    arguments.add_argument(
        "--output", required=True, type=as_path, metavar="DIR", help="a new folder"
    )
    arguments.add_argument("--step", type=int, help="of a workdir's checkpoint")
    options = arguments.parse_args(argv)
    require_unused(options.output)

    from bert_jax.inference.encoder import load

    load(options.model, step=options.step).save(options.output)
    print(options.output)


if __name__ == "__main__":
    command.run(main)
