"""`predict` and `embed` on many texts and on one, through Python and through the command."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import (
    KEEP_FREED_MEMORY,
    MODELS,
    Cases,
    Row,
    measure,
    never_compiled,
    run_module,
)
from benchmarks.machine import matrix_rate
from benchmarks.texts import vocabulary, write_texts

MANY = (
    ("embed", "minilm", "English, short", 10_000),
    ("predict", "mini", "Korean, mixed", 10_000),
    ("predict", "tiny", "English, short", 10_000),
    ("embed", "minilm", "English, long", 500),
    ("predict", "base", "English, short", 1000),
)
# One heap for all threads would halve the speed of the peers' tokenizer.
PEER_MEMORY = KEEP_FREED_MEMORY | {"MALLOC_ARENA_MAX": "16"}
SIDES = "benchmarks.inference_sides"


def cases() -> Cases:
    for verb, model, kind, count in MANY:
        yield f"{verb} {model}; {count:,} texts; {kind}", partial(many, verb, model, kind, count)
    for model in ("minilm", "base"):
        yield f"one text {model}", partial(one, model)
    yield "`--help`", help_page


def many(verb: str, name: str, kind: str, count: int, folder: Path) -> Iterator[Row]:
    model, path = classifier(name, folder), write_texts(kind, count, folder / "texts.txt")
    run_module(SIDES, "export", verb, model)
    ours = run_module(SIDES, "many", "auto", verb, model, path)
    torch = measure(SIDES, "many", "torch", verb, model, path, environment=PEER_MEMORY)
    command = measure(
        f"bert_jax.{verb}",
        model,
        path,
        "--output",
        folder / "out",
        environment=never_compiled(folder),
    )
    exact = run_module(SIDES, "many", "float32", verb, model, path)
    onnx = run_module(SIDES, "many", "onnx", verb, model, path)
    rates = [count / side["seconds"] for side in (ours, torch.result, exact, onnx)]
    of_limit = ours["flops"] / ours["seconds"] / matrix_rate()
    yield Row("texts/s", rates[0], "tuned", rates[1], 2, of_limit)
    yield Row("texts/s, float32", rates[2], "ONNX Runtime", rates[3], 1)
    yield Row(
        "seconds, first command",
        command.seconds,
        "tuned",
        torch.seconds - torch.result["warm_up"],
        None,
    )


def one(name: str, folder: Path) -> Iterator[Row]:
    model = classifier(name, folder)
    for kind in ("English, short", "English, long"):
        path = write_texts(kind, 40, folder / "texts.txt")
        ours = run_module(SIDES, "singly", "auto", model, path)
        theirs = run_module(SIDES, "singly", "pipeline", model, path, environment=PEER_MEMORY)
        yield Row(f"ms; {kind}", ours["ms"], "pipeline", theirs["ms"], 1)
    path, cache = write_texts("English, short", 1, folder / "texts.txt"), never_compiled(folder)
    theirs = measure(SIDES, "once", model, path).seconds
    for turn in ("first", "later"):
        seconds = measure("bert_jax.predict", model, path, environment=cache).seconds
        yield Row(f"seconds, {turn} command", seconds, "pipeline", theirs, 2)


def help_page(folder: Path) -> Iterator[Row]:
    yield Row("seconds", measure("bert_jax", "train", "--help").seconds, "one second", 1, 1)


def classifier(name: str, folder: Path) -> Path:
    """A published encoder, or a random one for Korean, under a random head."""
    source = MODELS.get(name, name)
    if name not in MODELS:
        vocabulary().save(folder / "model")
    run_module(SIDES, "create", source, folder / "model")
    return folder / "model"
