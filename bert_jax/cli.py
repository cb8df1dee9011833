"""What the commands share: their arguments, and how they end."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, get_args

from bert_jax.config import DataSettings, PrecisionName, Settings, convert, key_types
from bert_jax.console import say
from bert_jax.errors import Interrupted, UserError
from bert_jax.storage import to_json

Arguments = Sequence[str] | None
MODEL_HELP = "a workdir, a Hugging Face folder, a hub name or a TF1 checkpoint's folder"
_DATA_FLAGS = {
    "text": "the column of text, by name or by number from 0",
    "text_pair": "the column of second texts or contexts, or 'none'",
    "label": "the column of labels, or a comma list of them",
    "separator": "between a table's cells: a character, 'tab', or 'none' for plain text",
    "layout": "what separates documents in plain text: line, blank, heading or file",
    "limit": "use a seeded random sample of this many documents or rows",
}


def parser(verb: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(f"bert-jax {verb}", description=description, allow_abbrev=False)


def add_data_flags(arguments: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        arguments.add_argument(f"--{name}", help=_DATA_FLAGS[name])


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
    add_data_flags(arguments, "text", "text_pair", "label", "separator")
    add_precision_flag(arguments)


def data_settings(options: argparse.Namespace) -> DataSettings:
    types, values = key_types(DataSettings), vars(options)
    names = values.keys() & _DATA_FLAGS.keys()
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
        "Set any key with --config.KEY=VALUE, as in --config.data.train=corpus.txt or "
        "--config.train.steps=1000. docs/config.md lists the keys."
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


def show(result: Any) -> None:
    print(to_json(result, indent=2))


def run(main: Callable[[], None]) -> None:
    """A user's mistake becomes a short message and a non-zero exit."""
    # Searching the libraries' objects for garbage, as they load and again at exit, finds none and
    # slows every short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        main()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt as stop:
        say(str(stop) or "Stopped.")
        sys.exit(128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT))
