"""The real `train` beside transformers on PyTorch, at the same model, loss and optimizer."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import KEEP_FREED_MEMORY, SHARED_DATA, Cases, Row, flags, measure
from benchmarks.machine import machine, matrix_rate
from benchmarks.texts import SOURCES, vocabulary
from bert_jax.batch import concatenate
from bert_jax.readers.corpus import open_corpus
from bert_jax.saved.loading import load_bundle
from bert_jax.tasks.pretrain import LanguageModel, PretrainReader
from bert_jax.training.usage import forward_flops

STEPS = {"tiny": (150, 20), "small": (25, 8), "base": (8, 4)}  # on a CPU: ours, and a peer's
INPUTS = ("Korean, short", 128), ("English, long", 128), ("English, long", 512)
PEERS_RECIPE = {
    "model.hidden_dropout_prob": 0.1,
    "data.mask_rate": 0.15,
    "train.optimizer": "adamw",
}


def cases() -> Cases:
    for size, (kind, length) in itertools.product(STEPS, INPUTS):
        yield f"pretrain {size}; {kind}; length {length}", partial(compare, size, kind, length)


def compare(size: str, kind: str, length: int, folder: Path) -> Iterator[Row]:
    corpus, workdir = SHARED_DATA / SOURCES[kind], folder / "run"
    on_cpu = machine().hardware != "GPU"
    steps, their_steps = STEPS[size if on_cpu else "tiny"]
    vocabulary().save(folder / "vocab")
    lengths = save_examples(corpus, length, folder / "examples.npz")
    batch_size = round((2048 if on_cpu else 32_768) / lengths.mean())
    keys = {"data.train": corpus, "tokenizer": folder / "vocab", "data.max_length": length}
    keys |= PEERS_RECIPE | {"train.batch_size": batch_size, "train.steps": steps}
    keys |= {"train.eval_every": steps, "data.eval": SHARED_DATA / "bert_tfrecord/sample_text.txt"}
    ours = measure(
        "bert_jax.train", "--config", f"pretrain:{size}", "--workdir", workdir, *flags(keys)
    )
    rate = ours.result["tokens_per_second"]
    flops = forward_flops(load_bundle(workdir).config, np.average(lengths, weights=lengths), 0.15)
    of_limit = rate * 3 * flops / matrix_rate()
    for peer in ("tuned", "rewritten", "default")[: 3 if (kind, length) == INPUTS[1] else 1]:
        tuned = peer != "default"
        timed = their_steps if tuned else their_steps // 4
        theirs = measure(
            "benchmarks.pretrain_peer",
            *(peer, workdir, folder / "examples.npz", batch_size, timed),
            environment=KEEP_FREED_MEMORY if tuned else {},
        )
        row = Row(
            f"tokens/s, batch {batch_size}", rate, peer, theirs.result["tokens_per_second"], None
        )
        if peer != "tuned":
            yield row
            continue
        yield row._replace(target=4 if size == "tiny" else 2, of_limit=of_limit)
        if size == "base":
            yield Row("peak MB", ours.megabytes, peer, theirs.megabytes, 1)


def save_examples(corpus: Path, length: int, path: Path) -> np.ndarray:
    """Our examples, unpacked for the peers. Returns their lengths."""
    tokenizer = vocabulary()
    chunks = PretrainReader(LanguageModel(tokenizer, length)).rows(
        open_corpus(str(corpus)).documents()
    )
    rows = concatenate([chunk.rows for chunk in chunks])
    used = rows.lengths > 0
    np.savez(
        path,
        ids=rows.ids[rows.real],
        lengths=rows.lengths[used],
        first_lengths=rows.first_lengths[used],
        next_sentence=rows.example_labels["next_sentence"][used],
        special_ids=tokenizer.special_ids,
        mask_id=tokenizer.mask_id,
    )
    return rows.lengths[used]
