"""The benchmarks' texts, and one vocabulary of 32,000 pieces that serves both languages."""

import functools
import itertools
from pathlib import Path

from benchmarks.common import SHARED_DATA
from bert_jax.readers.corpus import open_corpus
from bert_jax.text.learn import learn_tokenizer
from bert_jax.text.tokenizer import Tokenizer

SOURCES = {
    "Korean, short": "ud_korean_kaist/kaist_train_detok.txt",
    "Korean, mixed": "nsmc/ratings_test.txt",
    "English, short": "goemotions/train.tsv",
    "English, long": "wikitext2/wiki.valid.raw",
}


@functools.cache
def texts(kind: str) -> list[str]:
    """The file's lines, last first. Long ones are those of over 100 characters."""
    lines = list(open_corpus(str(SHARED_DATA / SOURCES[kind]), layout="line").documents())[::-1]
    return [line for line in lines if len(line) > 100] if kind.endswith("long") else lines


def write_texts(kind: str, count: int, path: Path) -> Path:
    path.write_text("\n".join(texts(kind)[:count]), encoding="utf-8")
    return path


def write_corpus(kind: str, size: int, path: Path) -> Path:
    """`size` bytes: the texts over and over, numbered so that no two are alike."""
    with path.open("wb") as file:
        for number, text in enumerate(itertools.cycle(texts(kind))):
            file.write(f"{number} {text}\n".encode())
            if file.tell() >= size:
                break
    return path


@functools.cache
def vocabulary() -> Tokenizer:
    return learn_tokenizer([text for kind in SOURCES for text in texts(kind)[:20_000]])
