"""Times fine-tuning on short texts beside transformers, in real tokens a second."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.common import (
    KEEP_FREED_MEMORY,
    MODELS,
    SHARED_DATA,
    Table,
    against,
    flags,
    require,
    run_module,
)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument(
        "--models", nargs="+", default=["tiny", "base"], help=f"{', '.join(MODELS)}, or any MODEL"
    )
    arguments.add_argument("--batch-size", type=int, default=32)
    arguments.add_argument("--steps", type=int, help="default: 600 at tiny, else 40")
    options = arguments.parse_args()
    data = require(SHARED_DATA / "goemotions/train.tsv")

    table = Table("model", "batch", "bert-jax", "default peer", "tuned peer")
    for name in options.models:
        steps = options.steps or (600 if name == "tiny" else 40)
        keys = {"init_from": MODELS.get(name, name), "data.train": data, "data.fold": "1/500"}
        keys |= {
            "train.batch_size": options.batch_size,
            "train.steps": steps,
            "train.eval_every": steps,
        }
        with tempfile.TemporaryDirectory() as folder:
            workdir = Path(folder) / "run"
            summary = run_module(
                "bert_jax.train", "--config", "classify", "--workdir", workdir, *flags(keys)
            )
            ours = summary["tokens_per_second"]
            os.sync()  # Writing the checkpoint out would slow the next timing.
            default = run_module("benchmarks.finetune_peer", "default", workdir, steps // 6)
            tuned = run_module(
                "benchmarks.finetune_peer",
                "tuned",
                workdir,
                steps // 2,
                environment=KEEP_FREED_MEMORY,
            )
        peers = (against(ours, peer["tokens_per_second"]) for peer in (default, tuned))
        table.row(name, options.batch_size, f"{ours:,.0f}", *peers)


if __name__ == "__main__":
    main()
