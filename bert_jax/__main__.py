"""`bert-jax VERB ...` runs `python -m bert_jax.VERB ...`."""

import argparse
import importlib
import sys

from bert_jax.cli import command

VERBS = ("train", "sweep", "vocab", "prepare", "evaluate", "predict", "embed", "export", "report")


def main() -> None:
    # A verb imports the heavy libraries only after parsing, so that help is instant.
    modules = {verb: importlib.import_module(f"bert_jax.{verb}") for verb in VERBS}
    arguments = argparse.ArgumentParser("bert-jax", description="Train and use BERT encoders.")
    verbs = arguments.add_subparsers(dest="verb", required=True, metavar="VERB")
    for verb, module in modules.items():
        verbs.add_parser(verb, help=module.__doc__, add_help=False)
    verb = arguments.parse_args(sys.argv[1:2]).verb
    command.run(lambda: modules[verb].main(sys.argv[2:]))


if __name__ == "__main__":
    main()
