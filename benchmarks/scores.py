"""Fine-tunes on public data beside transformers: test scores over seeds, and whole-run seconds."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import mean, stdev

from benchmarks.common import (
    KEEP_FREED_MEMORY,
    MODELS,
    SHARED_DATA,
    Table,
    flags,
    require,
    run_module,
)
from benchmarks.machine import machine

# name: task, model, test metric, the train, eval and test files, further keys
JOBS = {
    "goemotions": (
        "classify",
        "tiny",
        "micro_f1",
        "goemotions/{}.tsv",
        ("train", "dev", "test"),
        {"train.epochs": 2},
    ),
    "nsmc": (
        *(
            "classify",
            "korean",
            "accuracy",
            "nsmc/{}",
            ("train_from_raw.txt.gz", None, "ratings_test.txt"),
        ),
        {"data.limit": 20_000, "train.epochs": 2},
    ),
    "korsts": ("regress", "korean", "spearman", "kornlu/sts-{}.tsv", ("train", "dev", "test"), {}),
    "wnut17": (
        "tag",
        "tiny",
        "f1",
        "wnut17/{}",
        ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"),
        {},
    ),
    "uner": ("tag", "tiny", "f1", "uner_en_ewt/en_ewt-ud-{}.iob2", ("dev", None, "test"), {}),
    "xquad": (
        "span",
        "minilm",
        "f1",
        "{}.json",
        ("train", None, "test"),
        {"train.epochs": 3, "train.batch_size": 8},
    ),
}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    arguments.add_argument("--korean", default="runs/nsmc", help="the MODEL for Korean data")
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    require(SHARED_DATA)

    print(f"{machine()}\n")
    table = Table("data", "model", "test metric", "bert-jax", "transformers", "seconds", "theirs")
    for name in options.jobs:
        task, model, metric, pattern, parts, keys = JOBS[name]
        with tempfile.TemporaryDirectory() as folder:
            root = split_xquad(Path(folder)) if name == "xquad" else SHARED_DATA
            for split, part in zip(("train", "eval", "test"), parts, strict=True):
                keys[f"data.{split}"] = part and root / pattern.format(part)
            keys["init_from"] = MODELS.get(model) or require(Path(options.korean))
            if model == "korean" and (Path(options.korean) / "model").is_dir():
                keys["init_from"] /= "model"
            runs = [
                compare(task, keys | {"train.seed": seed}, Path(folder) / str(seed), metric)
                for seed in range(options.seeds)
            ]
        ours, theirs, *seconds = zip(*runs, strict=True)
        scores = (f"{mean(x):.3f} ± {stdev(x) if len(x) > 1 else 0:.3f}" for x in (ours, theirs))
        table.row(name, model, metric, *scores, *(f"{mean(x):.0f}" for x in seconds))


def compare(task: str, keys: dict, workdir: Path, metric: str) -> tuple[float, ...]:
    start = time.perf_counter()
    ours = run_module("bert_jax.train", "--config", task, "--workdir", workdir, *flags(keys))
    middle = time.perf_counter()
    theirs = run_module(
        "benchmarks.finetune_peer", "train", workdir, ours["steps"], environment=KEEP_FREED_MEMORY
    )
    return (
        ours["test"][metric],
        theirs["test"][metric],
        middle - start,
        time.perf_counter() - middle,
    )


def split_xquad(folder: Path) -> Path:
    """Every fifth article is for testing."""
    articles = json.loads((SHARED_DATA / "xquad/xquad.en.json").read_bytes())["data"]
    for name in ("train", "test"):
        chosen = [article for n, article in enumerate(articles) if (n % 5 == 4) == (name == "test")]
        (folder / f"{name}.json").write_text(json.dumps({"data": chosen}))
    return folder


if __name__ == "__main__":
    main()
