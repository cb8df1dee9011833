"""Scores and times a spacing model beside Kiwi, on text with its spaces removed."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bert_jax
from benchmarks.common import SHARED_DATA, Table, against, require
from bert_jax.config import DataSettings
from bert_jax.readers.corpus import open_corpus
from bert_jax.readers.labelled.sources import open_inputs
from bert_jax.tasks.common.metrics import spacing_metrics

NEAR = {
    "kaist_dev": "ud_korean_kaist/kaist_dev.txt",
    "kaist_test": "ud_korean_kaist/kaist_test.txt",
    "gsd_dev": "ud_korean_gsd/gsd_dev.txt",
    "dp_dev_sentences": "klue/dp_dev_sentences.txt",
}
FAR = {
    "klue-sts": ("klue/klue-sts-v1.1_dev.json", "text"),
    "klue-ner": ("klue/klue-ner-v1.1_dev.tsv", "tokens"),
}
KIWI = """import os, sys, kiwipiepy
lines = open(sys.argv[1], encoding="utf-8").read().split("\\n")
print(*kiwipiepy.Kiwi(num_workers=os.cpu_count()).space(lines), sep="\\n")"""


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("workdir", type=Path, nargs="?", default=Path("runs/spacing"))
    workdir = require(arguments.parse_args().workdir)
    sets = test_sets(workdir)
    model = bert_jax.load(workdir)

    import kiwipiepy

    kiwi = kiwipiepy.Kiwi(num_workers=os.cpu_count())
    sides = model.predict, lambda texts: list(kiwi.space(texts))

    table, errors = Table("boundary_f1", "sentences", "bert-jax", "Kiwi"), []
    for name, texts in sets.items():
        scores = [spacing_metrics(texts, space(bare(texts)))["boundary_f1"] for space in sides]
        errors += [[1 - score for score in scores]] if name in NEAR else []
        table.row(name, len(texts), *(f"{score:.3f}" for score in scores))
    ours, theirs = map(sum, zip(*errors, strict=True))
    print(f"\nOn the first four sets: {1 - ours / theirs:.1%} fewer errors\n")

    texts = bare([text for part in sets.values() for text in part]) * 6
    characters = sum(map(len, texts))
    table = Table(f"{characters:,} characters, a second", "bert-jax", "Kiwi")
    ours, theirs = (characters / seconds(space, texts) for space in sides)
    table.row("in Python, warm", f"{ours:,.0f}", against(ours, theirs))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "a.txt").write_text("\n".join(texts), encoding="utf-8")
        commands = ["-m", "bert_jax.predict", workdir, path], ["-c", KIWI, path]
        ours, theirs = (characters / seconds(run_python, command) for command in commands)
    table.row("a whole command", f"{ours:,.0f}", against(ours, theirs))


def test_sets(workdir: Path) -> dict[str, list[str]]:
    """The sets of another origin lose any sentence that the model trained on."""
    data = json.loads((workdir / "config.json").read_bytes())["data"]
    sources = ",".join(filter(None, (data["train"], data["noisy"])))
    seen = set(map(letters, open_corpus(sources, layout="line").documents()))
    sets = {
        name: list(open_corpus(str(require(SHARED_DATA / path)), layout="line").documents())
        for name, path in NEAR.items()
    }
    for name, (path, form) in FAR.items():
        inputs = open_inputs(
            str(SHARED_DATA / path),
            form,
            DataSettings(),
            target="class" if form == "tokens" else "number",
        )
        texts = dict.fromkeys(text for item in inputs for text in (item.text, item.pair) if text)
        sets[name] = [text for text in texts if letters(text) not in seen]
    return {name: [" ".join(text.split()) for text in texts] for name, texts in sets.items()}


def letters(text: str) -> str:
    return re.sub(r"\W", "", text)


def bare(texts: list[str]) -> list[str]:
    return [text.replace(" ", "") for text in texts]


def run_python(arguments: list) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def seconds(function, argument) -> float:
    start = time.perf_counter()
    function(argument)
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
