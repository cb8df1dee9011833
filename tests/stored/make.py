"""Stores tiny runs of this release: `python tests/stored/make.py`. Those that exist stay."""

import json
import os
import random
import shutil
import tempfile
from pathlib import Path

import bert_jax
from bert_jax.presets import load_settings
from bert_jax.saved.workdir import FORMAT_VERSION
from bert_jax.training.writers import read_metrics

TEXT = "A dog sees 밥을."
WORDS = ["A", "dog", "cat", "sees", "eats", "밥을", "물을", "먹는다"]
SHARED = {"data.train": "corpus.txt", "data.max_length": 24, "train.batch_size": 8}
SHARED |= {"model.hidden_size": 8, "train.steps": 4, "train.precision": "float32"}
ENCODER = {"vocab.size": 40, "model.num_hidden_layers": 1, "model.num_attention_heads": 1}
ENCODER |= {"model.intermediate_size": 8, "model.max_position_embeddings": 24}
KEYS = {
    "pretrain": ENCODER,
    "classify": ENCODER,
    "generate": ENCODER,
    "word2vec": {"vectors.subsample": 0},
}


def make(task, target):
    chance, keys = random.Random(0), SHARED | KEYS[task]
    sentences = [" ".join(chance.choices(WORDS, k=4)) + "." for _ in range(120)]
    gap = "\t" if task == "generate" else " "
    lines = map(gap.join, zip(sentences[::2], sentences[1::2], strict=True))
    if task == "classify":
        labels = chance.choices(["yes", "no", "-"], [9, 9, 1], k=len(sentences))
        lines = ["text\tlabel", *map("\t".join, zip(sentences, labels, strict=True))]
    Path("corpus.txt").write_text("\n".join(lines), encoding="utf-8")
    bert_jax.fit(load_settings(task, keys), "run")
    shutil.rmtree("run/tensorboard")  # Its name holds the machine's.
    Path("run/.lock").unlink(missing_ok=True)
    shutil.copytree(".", target)
    for path in [*target.glob("run/*.json"), *target.rglob("commit_success.txt")]:
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))

    model = bert_jax.load("run", "float32")
    expected = {"task": task, "keys": keys, "vector": model.embed(TEXT).tolist()}
    expected["loss"] = model.evaluate("corpus.txt")["loss"]
    bert_jax.fit(load_settings(task, keys | {"train.steps": 8}), "run")
    expected["loss_at_step_8"] = read_metrics(Path("run/metrics.jsonl"))[-1]["loss"]
    (target / "expected.json").write_text(json.dumps(expected, indent=2))


if __name__ == "__main__":
    stored = Path(__file__).resolve().parent
    for task in KEYS:
        if not (target := stored / f"version-{FORMAT_VERSION}-{task}").exists():
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                make(task, target)
