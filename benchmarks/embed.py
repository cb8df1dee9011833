"""Times `embed` on 10,000 real sentences beside tuned PyTorch (sorted by length, bfloat16).

The warm figure is a second call in Python, tokenizing included. The cold one is a whole process.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import (
    KEEP_FREED_MEMORY,
    MODELS,
    SHARED_DATA,
    Table,
    against,
    require,
    run_module,
)
from bert_jax.data.corpus import open_corpus


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument(
        "--models", nargs="+", default=["tiny", "minilm"], help=f"{', '.join(MODELS)}, or any MODEL"
    )
    options = arguments.parse_args()
    texts = list(open_corpus(str(require(SHARED_DATA / "goemotions/train.tsv"))).documents())

    table = Table("model", "sentences/s, warm", "tuned peer", "seconds, cold", "tuned peer")
    for name in options.models:
        model = MODELS.get(name, name)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "texts.txt").write_text(
                "\n".join(texts[:10_000]), encoding="utf-8"
            )
            ours = run_module("benchmarks.embed", "ours", model, path)
            start = time.perf_counter()
            theirs = run_module(
                "benchmarks.embed", "peer", model, path, environment=KEEP_FREED_MEMORY
            )
            middle = time.perf_counter()
            run_module("bert_jax.embed", model, path, "--output", Path(folder) / "x.npy")
            cold, their_cold = time.perf_counter() - middle, middle - start - theirs["seconds"]
        rate, their_rate = (10_000 / side["seconds"] for side in (ours, theirs))
        table.row(
            name,
            f"{rate:,.0f}",
            against(rate, their_rate),
            f"{cold:.1f}",
            f"{their_cold:.1f} ({their_cold / cold:.2f}x)",
        )


def peer(name: str):
    import torch
    import transformers

    from benchmarks.torch_peer import DEVICE

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.bfloat16).to(DEVICE)

    @torch.inference_mode()
    def embed(texts: list[str]) -> np.ndarray:
        ids = tokenizer(texts, truncation=True, max_length=256)["input_ids"]
        order, vectors = np.argsort([-len(row) for row in ids]), []
        for chosen in np.array_split(order, len(ids) // (64 if DEVICE == "cpu" else 512)):
            inputs = tokenizer.pad({"input_ids": [ids[i] for i in chosen]}, return_tensors="pt").to(
                DEVICE
            )
            real = inputs["attention_mask"][..., None]
            vectors.append((model(**inputs).last_hidden_state * real).sum(1) / real.sum(1))
        return torch.cat(vectors).float().cpu().numpy()[np.argsort(order)]

    return embed


def time_second_call(side: str, model: str, path: str) -> None:
    import bert_jax

    embed = peer(model) if side == "peer" else bert_jax.load(model).embed
    texts = Path(path).read_text(encoding="utf-8").split("\n")
    embed(texts)
    start = time.perf_counter()
    embed(texts)
    print(json.dumps({"seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    time_second_call(*sys.argv[1:]) if sys.argv[1:2] in (["ours"], ["peer"]) else main()
