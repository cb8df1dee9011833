"""`vocab` and `prepare` as commands, beside scripts that only call the library beneath them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import Cases, Row, flags, measure
from benchmarks.texts import vocabulary, write_corpus, write_texts

PEER = "benchmarks.data_peer"


def cases() -> Cases:
    for method, kind in (
        ("bpe", "Korean, mixed"),
        ("unigram", "English, short"),
        ("wordpiece", "Korean, mixed"),
    ):
        yield f"vocab {method}; {kind}", partial(vocab, method, kind)
    for kind, megabytes in (("Korean, mixed", 10), ("Korean, mixed", 100), ("English, long", 100)):
        yield f"prepare {megabytes} MB; {kind}", partial(prepare, kind, megabytes)


def vocab(method: str, kind: str, folder: Path) -> Iterator[Row]:
    path = write_texts(kind, 50_000, folder / "corpus.txt")
    ours = measure("bert_jax.vocab", path, "--kind", method, "--output", folder / "vocab")
    theirs = measure(PEER, "vocab", method, path)
    peer = "tokenizers" if method == "wordpiece" else "SentencePiece"
    yield Row("seconds", ours.seconds, peer, theirs.seconds, 1 / 1.5)


def prepare(kind: str, megabytes: int, folder: Path) -> Iterator[Row]:
    path = write_corpus(kind, megabytes * 10**6, folder / "corpus.txt")
    vocabulary().save(folder / "vocab")
    keys = flags({"data.train": path, "tokenizer": folder / "vocab"})
    ours = measure("bert_jax.prepare", "--config", "pretrain", "--output", folder / "out", *keys)
    theirs = measure(PEER, "encode", folder / "vocab/tokenizer.json", path)
    yield Row("seconds", ours.seconds, "tokenizers", theirs.seconds, 1 / 1.5)
