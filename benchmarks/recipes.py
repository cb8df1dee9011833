"""Compares pretraining recipes by held-out loss, a fine-tuning score and seconds.

Runs are kept in runs/recipes, so a stopped comparison goes on. Seconds are timed apart from them.
"""

import argparse
import functools
import json
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import bert_jax
from benchmarks.common import SHARED_DATA, Table, flags, require, run_module, scratch
from bert_jax.presets import load_settings
from bert_jax.rows.records import open_records
from bert_jax.system import console

FOLDER = Path("runs/recipes")
WIKITEXT = ",".join(str(SHARED_DATA / f"wikitext2/wiki.{part}.raw") for part in ("test", "valid"))
NSMC = SHARED_DATA / "nsmc/train_from_raw.txt.gz"
CORPORA = {  # the keys of `prepare`, and the examples in 2,048 tokens
    "nsmc": ({"data.train": NSMC}, 130),
    "wiki": ({"data.train": WIKITEXT}, 16),
    "wiki512": ({"data.train": WIKITEXT, "data.max_length": 512}, 4),
}
PROBES = {  # Both are scored on a held-out part of their training file.
    "nsmc": ("classify", "accuracy", {"data.train": NSMC, "data.limit": 5000, "train.epochs": 3}),
    "wiki": (
        "tag",
        "f1",
        {"data.train": SHARED_DATA / "uner_en_ewt/*dev.iob2", "data.fold": "1/3"},
    ),
}
DROPOUT = {"train.dropout": True}
RECIPES: dict[str, dict[str, Any]] = {
    **{f"paper-{rate}": {"train.learning_rate": rate} for rate in (0.0005, 0.001, 0.002)},
    "random": DROPOUT | {"train.start": "random"},
    "position-aware": DROPOUT | {"train.start": "position_aware"},
    "counted": DROPOUT,
    "mask-30": DROPOUT | {"data.mask_rate": 0.3},
    "muon": DROPOUT | {"train.optimizer": "muon", "train.learning_rate": 0.004},
    "lamb": DROPOUT | {"train.optimizer": "lamb", "train.learning_rate": 0.01},
    "no-dropout": {"model.hidden_dropout_prob": 0},
    "default": {},
}


class Trial(NamedTuple):
    corpus: str
    size: str
    recipe: str
    steps: int

    @property
    def name(self) -> str:
        return "-".join(map(str, self))

    @property
    def preset(self) -> str:
        name = "pretrain_paper" if self.recipe.startswith("paper") else "pretrain"
        return f"{name}:{self.size}"

    @property
    def keys(self) -> dict[str, Any]:
        keys = {"data.train": FOLDER / self.corpus, "train.batch_size": CORPORA[self.corpus][1]}
        lengths = dict.fromkeys(("steps", "eval_every", "checkpoint_every"), self.steps)
        return keys | {f"train.{key}": n for key, n in lengths.items()} | RECIPES[self.recipe]


def trials(corpus: str, size: str, steps: dict[str, int]) -> list[Trial]:
    return [Trial(corpus, size, *item) for item in steps.items()]


TRIALS = [
    *trials("nsmc", "tiny", {"paper-0.0005": 6000, "paper-0.001": 6000, "paper-0.002": 6000}),
    # An eighth of those seconds, counting included
    *trials("nsmc", "tiny", {"position-aware": 750, "counted": 650, "default": 670}),
    *trials("nsmc", "tiny", {"mask-30": 450, "muon": 570, "lamb": 600}),
    *trials("nsmc", "tiny", {"counted": 6000, "no-dropout": 6000}),
    *trials("nsmc", "mini", {"paper-0.0005": 6000, "paper-0.001": 6000, "default": 730}),
    *trials("wiki", "tiny", {"paper-0.001": 2000, "paper-0.002": 2000, "default": 210}),
    *trials("wiki512", "tiny", {"random": 400, "position-aware": 400, "counted": 400}),
    *trials("nsmc", "base", {"default": 100}),
]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("only", nargs="?", default="", help="a pattern that trials must match")
    arguments.add_argument("--untimed", action="store_true", help="for use beside other work")
    options = arguments.parse_args()
    require(SHARED_DATA)
    console.mute(True)
    table = Table("Corpus", "Size", "Recipe", "Steps", "Seconds", "Loss", "At [MASK]", "Fine-tuned")
    for trial in (trial for trial in TRIALS if re.search(options.only, trial.name)):
        scores = pretrained(trial)
        losses = (f"{scores[name]:.2f}" for name in ("masked_lm_loss", "mask_token_loss"))
        duration = "" if options.untimed else f"{seconds(trial):,.0f}"
        table.row(*trial[:3], f"{trial.steps:,}", duration, *losses, fine_tuned(trial))


def pretrained(trial: Trial) -> dict[str, float]:
    if not (records := FOLDER / trial.corpus).exists():
        keys = flags(CORPORA[trial.corpus][0])
        run_module("bert_jax.prepare", "--config", "pretrain", "--output", records, *keys)
    return trained(trial.preset, trial.keys, FOLDER / trial.name)


def fine_tuned(trial: Trial) -> str:
    if trial.corpus not in PROBES or trial.size == "base":
        return ""
    task, metric, keys = PROBES[trial.corpus]
    keys = keys | {"init_from": FOLDER / trial.name}
    return f"{trained(f'{task}:plain', keys, FOLDER / f'{trial.name}-{task}')[metric]:.3f}"


def trained(preset: str, keys: dict[str, Any], workdir: Path) -> dict[str, float]:
    if not (workdir / "summary.json").exists():
        run_module("bert_jax.train", "--config", preset, "--workdir", workdir, *flags(keys))
    return json.loads((workdir / "summary.json").read_bytes())["eval"]


def seconds(trial: Trial) -> float:
    """Of the steps and of counting: without what every recipe spends alike, such as compiling."""
    settings = load_settings(FOLDER / trial.name / "config.json")
    alike = settings.updated({"train.start": "random", "train.learning_rate": 1e-4})
    steps = {"tiny": 80, "mini": 30}.get(trial.size, 4)
    alike = alike.updated(
        {f"train.{key}": steps for key in ("steps", "eval_every", "checkpoint_every")}
    )
    tokens = json.loads((FOLDER / trial.name / "summary.json").read_bytes())["tokens"]
    counting = counting_seconds(trial.corpus) if settings.train.start == "counted" else 0
    return counting + tokens / tokens_per_second(json.dumps(alike.flat()))


@functools.cache
def tokens_per_second(keys: str) -> float:
    with scratch() as folder:
        return bert_jax.fit(json.loads(keys), folder)["tokens_per_second"]


@functools.cache
def counting_seconds(corpus: str) -> float:
    from bert_jax.rows.cooccurrence import token_vectors

    shards = open_records(FOLDER / corpus).splits["train"]
    shards.read(0)  # imports TensorFlow
    start = time.perf_counter()
    token_vectors(shards)
    return time.perf_counter() - start


if __name__ == "__main__":
    from bert_jax.devices.hardware import tune_process

    tune_process()
    main()
