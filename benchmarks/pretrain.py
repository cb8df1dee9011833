"""Times the real `train` beside transformers on PyTorch, in real tokens a second."""

import argparse
import itertools
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import (
    KEEP_FREED_MEMORY,
    SHARED_DATA,
    Table,
    against,
    flags,
    require,
    run_module,
)
from bert_jax.batch import concatenate
from bert_jax.data.corpus import open_corpus
from bert_jax.tasks.pretrain import Pretrain
from bert_jax.text.importers import load_tokenizer

CORPORA = {"nsmc": "nsmc/train_from_raw.txt.gz", "wikitext": "wikitext2/wiki.test.raw"}
PEERS = ["default", "tuned", "rewritten"]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, default=SHARED_DATA)
    arguments.add_argument("--corpora", nargs="+", default=list(CORPORA), choices=CORPORA)
    arguments.add_argument("--sizes", nargs="+", default=["tiny", "base"])
    arguments.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    arguments.add_argument("--length", type=int, default=128)
    arguments.add_argument("--attention-dropout", type=float, default=0.0)
    arguments.add_argument("--tokens", type=int, help="a step: 2,048 on a CPU, else 32,768")
    options = arguments.parse_args()
    paths = {name: require(options.data / CORPORA[name]) for name in options.corpora}

    machine = run_module("benchmarks.limit")
    print(f"{machine['backend']}: {machine['rate'] / 1e9:,.0f} GFLOP/s in bfloat16\n")
    peers = [f"{peer} peer" for peer in options.peers]
    table = Table("corpus", "size", "examples a step", "bert-jax", *peers, "of the limit")
    for (name, path), size in itertools.product(paths.items(), options.sizes):
        with tempfile.TemporaryDirectory() as folder:
            table.row(name, size, *compare(path, size, options, machine, Path(folder)))


def compare(corpus: Path, size: str, options: Any, machine: dict, folder: Path) -> list[Any]:
    on_cpu = machine["backend"] == "cpu"
    run_module("bert_jax.vocab", corpus, "--output", folder / "vocab")
    lengths = save_examples(corpus, folder, options.length)
    batch_size = round((options.tokens or (2048 if on_cpu else 32_768)) / lengths.mean())
    slow = on_cpu and size not in ("tiny", "mini")
    keys = {
        "data.train": corpus,
        "tokenizer": folder / "vocab",
        "data.max_length": options.length,
        "model.attention_probs_dropout_prob": options.attention_dropout,
        "train.batch_size": batch_size,
        "train.steps": 12 if slow else 150,
        "train.eval_every": 1000,
    }
    workdir = folder / "run"
    summary = run_module(
        "bert_jax.train", "--config", f"pretrain:{size}", "--workdir", workdir, *flags(keys)
    )
    ours = summary["tokens_per_second"]
    os.sync()  # Writing the checkpoint out would slow the next timing.

    cells = [batch_size, f"{ours:,.0f}"]
    for peer in options.peers:
        steps = (2 if slow else 10) if peer == "default" else (5 if slow else 25)
        inputs = peer, workdir, folder / "examples.npz", batch_size, steps
        environment = {} if peer == "default" else KEEP_FREED_MEMORY
        theirs = run_module("benchmarks.pretrain_peer", *inputs, environment=environment)
        cells.append(against(ours, theirs["tokens_per_second"]))
    model = json.loads((workdir / "model/config.json").read_text())
    return [*cells, f"{ours * flops_per_token(model, lengths) / machine['rate']:.0%}"]


def save_examples(corpus: Path, folder: Path, length: int) -> np.ndarray:
    """Our examples, unpacked for the peers. Returns their lengths."""
    tokenizer = load_tokenizer(folder / "vocab")
    chunks = Pretrain(tokenizer, length).rows(open_corpus(str(corpus)).documents())
    rows = concatenate([chunk.rows for chunk in chunks])
    used = rows.lengths > 0
    np.savez(
        folder / "examples.npz",
        ids=rows.ids[rows.sequence_ids > 0],
        lengths=rows.lengths[used],
        first_lengths=rows.first_lengths[used],
        next_sentence=rows.example_labels["next_sentence"][used],
        special_ids=tokenizer.special_ids,
        mask_id=tokenizer.mask_id,
    )
    return rows.lengths[used]


def flops_per_token(model: dict, lengths: np.ndarray) -> float:
    """Forward and backward products of every layer in full, and of the MLM head at 15%."""
    hidden, context = model["hidden_size"], np.average(lengths, weights=lengths)
    layer = 4 * hidden**2 + 2 * hidden * model["intermediate_size"] + 2 * hidden * context
    return 6 * (model["num_hidden_layers"] * layer + 0.15 * hidden * (hidden + model["vocab_size"]))


if __name__ == "__main__":
    main()
