"""Fine-tuning beside transformers: the rate of each task's steps, and whole small runs."""

import csv
import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import (
    KEEP_FREED_MEMORY,
    MODELS,
    SHARED_DATA,
    Cases,
    Row,
    flags,
    measure,
    never_compiled,
    write_rows,
)
from benchmarks.machine import matrix_rate

FILES = {
    "classify": "goemotions/test.tsv",
    "regress": "klue/klue-sts-v1.1_dev.json",
    "tag": "uner_en_ewt/en_ewt-ud-test.iob2",
    "span": "xquad/xquad.en.json",
}
# MiniLM's pieces hold Hangul's letters.
KOREAN = MODELS | {"base": MODELS["multilingual_base"]}
SECONDS = 4  # of timed steps, about


def cases() -> Cases:
    for model, task, batch_size in itertools.product(("minilm", "base"), FILES, (16, 32)):
        yield f"{task} {model}; batch {batch_size}", partial(steps_of, task, model, batch_size)
    for model, count in (("tiny", 1000), ("minilm", 1000), ("tiny", 20_000)):
        yield f"whole fine-tune {model}; {count:,} texts", partial(whole_run, model, count)


def steps_of(task: str, model: str, batch_size: int, folder: Path) -> Iterator[Row]:
    tokens = batch_size * {"span": 190, "regress": 80}.get(task, 18)
    steps = max(2, round(SECONDS * (1200 if model == "base" else 7000) / tokens))
    source = (KOREAN if task == "regress" else MODELS)[model]
    keys = {"init_from": source, "data.train": SHARED_DATA / FILES[task], "data.fold": "1/100"}
    keys |= {"train.batch_size": batch_size, "train.steps": steps + 2, "train.eval_every": 10**6}
    workdir = folder / "run"
    ours = measure(
        "bert_jax.train", "--config", f"{task}:plain", "--workdir", workdir, *flags(keys)
    )
    theirs = measure("benchmarks.finetune_peer", workdir, steps, environment=KEEP_FREED_MEMORY)
    rate, audit = ours.result["tokens_per_second"], ours.result["data"]["train"]
    yield Row(
        f"tokens/s, length {audit['tokens'] / audit['examples']:.0f}",
        *(rate, "tuned", theirs.result["tokens_per_second"], 2),
        rate * theirs.result["flops"] / matrix_rate(),
    )
    if (task, model) == ("classify", "base"):
        yield Row("peak MB", ours.megabytes, "tuned", theirs.megabytes, 1)


def whole_run(model: str, count: int, folder: Path) -> Iterator[Row]:
    """Three epochs at batch 32, with an evaluation after each, from a file to a saved model."""
    with (SHARED_DATA / "goemotions/train.tsv").open(encoding="utf-8") as file:
        rows = [row[:2] for row in csv.reader(file, delimiter="\t") if row[1].isdecimal()]
    labels = {label for _, label in rows[-count:]}
    parts = {"train": rows[-count:], "eval": [row for row in rows if row[1] in labels][:200]}
    for name, part in parts.items():
        write_rows(folder / f"{name}.jsonl", [{"text": x, "label": y} for x, y in part])
    keys = {f"data.{name}": folder / f"{name}.jsonl" for name in parts} | {
        "init_from": MODELS[model]
    }
    keys |= {"train.epochs": 3, "train.eval_every": count // 32 + 1}
    ours = measure(
        *(
            "bert_jax.train",
            "--config",
            "classify:plain",
            "--workdir",
            folder / "run",
            *flags(keys),
        ),
        environment=never_compiled(folder),
    )
    theirs = measure(
        "benchmarks.trainer_peer", MODELS[model], folder, environment=KEEP_FREED_MEMORY
    )
    yield Row("seconds, command", ours.seconds, "Trainer", theirs.seconds, 2)
    yield Row(
        "seconds, `fit`", ours.result["wall_seconds"], "Trainer", theirs.result["seconds"], None
    )
