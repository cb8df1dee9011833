"""The labelled data on which fine-tuning is scored, as files that every side can read."""

import csv
import gzip
import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import MODELS, SHARED_DATA, write_rows

SPLITS = "train", "eval", "test"
Rows = list[dict]
_MOST_ROWS = {"eval": 1000, "test": 3080}


class Job(NamedTuple):
    task: str
    metric: str
    read: Callable[[], tuple[Rows, Rows, Rows]]  # in the order of `SPLITS`
    is_korean: bool = False

    def model(self, size: str) -> str:
        return MODELS[f"multilingual_{size}" if self.is_korean else size]

    def write(self, folder: Path, most_training_rows: int | None) -> dict[str, Path]:
        """Larger splits are cut to a seeded sample."""
        limits, files = _MOST_ROWS | {"train": most_training_rows}, {}
        for split, rows in zip(SPLITS, self.read(), strict=True):
            files[split] = write_rows(folder / f"{split}.jsonl", _shuffled(rows)[: limits[split]])
        return files


def _shuffled(rows: Rows) -> Rows:
    return random.Random(0).sample(rows, len(rows))


def _with_eval(train: Rows, test: Rows) -> tuple[Rows, Rows, Rows]:
    """For data that has no dev split."""
    rows, held = _shuffled(train), _MOST_ROWS["eval"]
    return rows[held:], rows[:held], test


def _lines(name: str) -> list[str]:
    path = SHARED_DATA / name
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return content.decode().replace("\r\n", "\n").split("\n")


def _cells(name: str) -> list[list[str]]:
    return [line.split("\t") for line in _lines(name) if line]


def _banking(rows_per_class: int | None = None) -> tuple[Rows, Rows, Rows]:
    def read(split: str) -> Rows:
        with (SHARED_DATA / f"banking77/{split}.csv").open(encoding="utf-8", newline="") as file:
            return [{"text": x["text"], "label": x["category"]} for x in csv.DictReader(file)]

    train, held_out, test = _with_eval(read("train"), read("test"))
    classes = defaultdict(list)
    for row in train:
        classes[row["label"]].append(row)
    return [row for rows in classes.values() for row in rows[:rows_per_class]], held_out, test


def _nsmc() -> tuple[Rows, Rows, Rows]:
    def read(name: str) -> Rows:
        return [{"text": text, "label": label} for _, text, label in _cells(name)[1:] if text]

    return _with_eval(read("nsmc/train_from_raw.txt.gz"), read("nsmc/ratings_test.txt"))


def _goemotions() -> tuple[Rows, ...]:
    names = _lines("goemotions/emotions.txt")
    return tuple(
        [
            {"text": text, "label": [names[int(number)] for number in labels.split(",")]}
            for text, labels, _ in _cells(f"goemotions/{split}.tsv")
        ]
        for split in ("train", "dev", "test")
    )


def _klue_nli() -> tuple[Rows, Rows, Rows]:
    """Its dev split serves as the test. The three pairs of a premise stay on one side."""

    def read(split: str) -> Rows:
        rows = map(json.loads, filter(None, _lines(f"klue/nli_{split}.jsonl.gz")))
        return [
            {"text": x["premise"], "text_pair": x["hypothesis"], "label": x["gold_label"]}
            for x in rows
        ]

    rows = read("train")
    held = {row["text"] for row in _shuffled(rows)[: _MOST_ROWS["eval"] // 3]}
    train = [row for row in rows if row["text"] not in held]
    return train, [row for row in rows if row["text"] in held], read("dev")


def _korsts() -> tuple[Rows, ...]:
    return tuple(
        [
            {"text": row[5], "text_pair": row[6], "label": float(row[4])}
            for row in _cells(f"kornlu/sts-{split}.tsv")[1:]
        ]
        for split in ("train", "dev", "test")
    )


def _sentences(name: str) -> Iterator[dict]:
    lines = (line for line in _lines(name) if not line.startswith("## "))
    for is_filled, sentence in groupby(lines, lambda line: bool(line.strip())):
        if is_filled:
            tokens, tags = zip(*(line.split("\t") for line in sentence), strict=True)
            yield {"tokens": tokens, "tags": tags}


def _wnut() -> tuple[Rows, ...]:
    names = "wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"
    return tuple(list(_sentences(f"wnut17/{name}")) for name in names)


def _klue_ner() -> tuple[Rows, Rows, Rows]:
    """Only its dev split is at hand. A fifth of that serves as the test."""
    rows = _shuffled(list(_sentences("klue/klue-ner-v1.1_dev.tsv")))
    return _with_eval(rows[1000:], rows[:1000])


def _xquad() -> tuple[Rows, Rows, Rows]:
    """Of every six articles, one is for evaluation and one for the test."""
    splits: tuple[Rows, Rows, Rows] = [], [], []
    articles = json.loads((SHARED_DATA / "xquad/xquad.en.json").read_bytes())["data"]
    for number, article in enumerate(articles):
        for paragraph in article["paragraphs"]:
            for asked in paragraph["qas"]:
                answer = asked["answers"][0]
                answers = {"text": [answer["text"]], "answer_start": [answer["answer_start"]]}
                row = {"question": asked["question"], "context": paragraph["context"]}
                splits[max(0, number % 6 - 3)].append(row | {"answers": answers})
    return splits


JOBS = {
    "banking77": Job("classify", "accuracy", _banking),
    "banking77-8": Job("classify", "accuracy", partial(_banking, 8)),
    "nsmc": Job("classify", "accuracy", _nsmc, is_korean=True),
    "goemotions": Job("classify", "micro_f1", _goemotions),
    "klue-nli": Job("classify", "accuracy", _klue_nli, is_korean=True),
    "korsts": Job("regress", "spearman", _korsts, is_korean=True),
    "wnut17": Job("tag", "f1", _wnut),
    "klue-ner": Job("tag", "f1", _klue_ner, is_korean=True),
    "xquad": Job("span", "f1", _xquad),
}
