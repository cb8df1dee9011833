"""The arguments that several commands take."""

import argparse
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from bert_jax.catalogue import SIZES, preset_files
from bert_jax.cli import keys
from bert_jax.config import DataSettings, PrecisionName, Settings, convert, key_types

Arguments = Sequence[str] | None
MODEL_HELP = "a workdir, a Hugging Face folder, a hub name or a TF1 checkpoint's folder"
FORMAT_FLAGS = ("encoding", "separator", "header", "sheet")
_EXAMPLES = {
    "train": "--config pretrain:tiny --config.data.train=corpus.txt",
    "sweep": "--config classify --config.init_from=MODEL --config.data.train=train.csv --folds 5",
    "vocab": "corpus.txt --output vocab --size 8000",
    "prepare": "--config pretrain --config.data.train=corpus.txt --output records",
    "evaluate": "runs/classify test.csv",
    "predict": "runs/classify new.csv --keep id --output predictions.csv",
    "embed": "sentence-transformers/all-MiniLM-L6-v2 texts.txt --output vectors.npy",
    "export": "runs/classify --output my-model",
    "report": "runs/first runs/second --output compared.html",
}
_DATA_FLAGS = (
    *("text", "text_pair", "label", "label_names", "no_label", "decimal", "layout", "limit"),
    *FORMAT_FLAGS,
)


def parser(verb: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        f"bert-jax {verb}",
        description=description,
        epilog=f"example:\n  bert-jax {verb} {_EXAMPLES[verb]}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def add_data_flags(arguments: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        arguments.add_argument(f"--{name}", help=keys.plain(keys.KEYS[f"data.{name}"].meaning))


def add_precision_flag(arguments: argparse.ArgumentParser) -> None:
    arguments.add_argument(
        "--precision",
        choices=get_args(PrecisionName),
        default="auto",
        help="auto: float32 to evaluate, else bfloat16 where the hardware has it",
    )


def add_search_flags(arguments: argparse.ArgumentParser) -> None:
    arguments.add_argument("--beams", type=int, help="generate: 1 is greedy (default: as trained)")
    arguments.add_argument("--max_tokens", type=int, help="generate: the longest output")


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def add_model_and_file(arguments: argparse.ArgumentParser) -> None:
    arguments.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    arguments.add_argument("file", metavar="FILE", nargs="?", help="default: standard input")
    add_data_flags(arguments, "text", "text_pair", "label", *FORMAT_FLAGS)
    add_precision_flag(arguments)


def data_settings(options: argparse.Namespace) -> DataSettings:
    types, values = key_types(DataSettings), vars(options)
    names = values.keys() & _DATA_FLAGS
    return DataSettings(**{name: convert(f"--{name}", values[name], types[name]) for name in names})


def parse_with_config(
    arguments: argparse.ArgumentParser, argv: Arguments
) -> tuple[argparse.Namespace, Settings]:
    arguments.add_argument(
        "--config",
        required=True,
        help="a preset such as pretrain:tiny, an ml_collections file, or a run's config.json",
    )
    arguments.epilog = (
        f"{arguments.epilog}\n\n"
        f"presets:\n{_listed(preset_files())}\n\n"
        f"sizes, as in pretrain:tiny:\n{_listed(SIZES)}\n\n"
        f"{keys.help_text()}"
    )
    options, rest = arguments.parse_known_args(argv)
    overrides = {}
    while rest:
        flag, equals, value = rest.pop(0).partition("=")
        if not flag.startswith("--config."):
            arguments.error(f"unrecognized argument: {flag}")
        if not equals:
            value = rest.pop(0) if rest and not rest[0].startswith("--") else "true"
        overrides[flag.removeprefix("--config.")] = value

    from bert_jax.presets import load_settings

    return options, load_settings(options.config, overrides)


def _listed(names: Iterable[str]) -> str:
    return textwrap.indent(textwrap.fill(", ".join(names), 98), "  ")
