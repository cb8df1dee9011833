"""Restoring the punctuation of Reddit comments. Run by itself, it scores that beside copying."""

import csv
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

import bert_jax
from benchmarks.common import (
    KEEP_FREED_MEMORY,
    MODELS,
    SHARED_DATA,
    Cases,
    Finished,
    Row,
    Table,
    flags,
    measure,
    require,
    run_module,
    scratch,
)


def pairs(split: str) -> list[tuple[str, str]]:
    """Lower-cased, as the model is; without the comments whose emoji it cannot spell."""
    with (SHARED_DATA / f"goemotions/{split}.tsv").open(encoding="utf-8") as file:
        targets = [" ".join(row[0].lower().split()) for row in csv.reader(file, delimiter="\t")]
    return [
        (" ".join(re.sub(r"[\W_]", " ", target.replace("'", "")).split()), target)
        for target in targets
        if target.isascii()
    ]


def train(folder: Path, keys: dict) -> Finished:
    for split in ("train", "dev", "test"):
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("source", "target"), *pairs(split)])
    keys |= {"data.train": folder / "train.csv", "data.eval": folder / "dev.csv"}
    keys |= {"init_from": MODELS["tiny"]}
    return measure("bert_jax.train", "--config=generate", "--workdir", folder / "run", *flags(keys))


def cases() -> Cases:
    yield "generate tiny; 1,000 texts; English, short", speed


def speed(folder: Path) -> Iterator[Row]:
    train(folder, {"train.steps": 600, "train.eval_every": 600})
    model, sources = bert_jax.load(folder / "run"), [source for source, _ in pairs("test")[:1000]]
    for beams in (1, 4):
        for _ in range(2):  # The first compiles.
            start = time.perf_counter()
            texts = [found["text"] for found in model.predict(sources, beams=beams)]
        rate = len(sources) / (time.perf_counter() - start)
        lengths = (model.tokenizer.encode_ids(texts)[1] + 1).tolist()
        (folder / "pairs.json").write_text(json.dumps(list(zip(sources, lengths, strict=True))))
        arguments = folder / "run/model", folder / "pairs.json", beams
        theirs = run_module("benchmarks.generate_peer", *arguments, environment=KEEP_FREED_MEMORY)
        yield Row(f"texts/s, beams {beams}", rate, "tuned", theirs["rate"], 2)


def main() -> None:
    require(SHARED_DATA)
    names = "exact_match", "chrf", "rouge_l"
    with scratch() as folder:
        train(folder, {})
        model, table = bert_jax.load(folder / "run"), Table("", *names)
        for beams in (1, 4):
            scores = model.evaluate(folder / "test.csv", beams=beams)
            table.row(f"beams {beams}", *(f"{scores[name]:.3f}" for name in names))
        table.row("copying", *(f"{scores['copying'][name]:.3f}" for name in names))


if __name__ == "__main__":
    main()
