"""Times the input pipeline alone: from TFRecords to the batches of eight accelerators."""

import tempfile
import time
from pathlib import Path

from benchmarks.common import SHARED_DATA, Table, flags, require, run_module
from benchmarks.texts import vocabulary, write_corpus
from bert_jax.rows.order import Plan
from bert_jax.rows.pipeline import training_batches
from bert_jax.rows.records import open_records
from bert_jax.system.tensorflow import tensorflow


def main() -> None:
    require(SHARED_DATA)
    tensorflow()
    table = Table("epoch", "rows a step", "tokens/s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_corpus("English, long", 100 * 10**6, folder / "corpus.txt")
        vocabulary().save(folder / "vocab")
        keys = {"data.train": folder / "corpus.txt", "tokenizer": folder / "vocab"}
        run_module(
            "bert_jax.prepare", "--config", "pretrain", "--output", folder / "r", *flags(keys)
        )
        shards = open_records(folder / "r").splits["train"]
        plan = Plan.create(shards, round(2048 * shards.audit["examples"] / shards.audit["rows"]))
        for epoch in range(2):  # From the second on, rows are also repacked.
            steps = range(epoch * plan.steps_per_epoch, (epoch + 1) * plan.steps_per_epoch)
            start = time.perf_counter()
            tokens = sum(
                int(batch.lengths.sum()) for batch in training_batches(shards, plan, 0, steps)
            )
            table.row(epoch + 1, plan.rows, f"{tokens / (time.perf_counter() - start):,.0f}")


if __name__ == "__main__":
    main()
