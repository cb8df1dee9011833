"""Times the pretraining step on a GPU beside compiled bfloat16 PyTorch, in real tokens a second.

It needs no TensorFlow, network or data. Every case compiles at once in a process of its own;
then each has the GPU to itself in turn.
"""

import argparse
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

from benchmarks.common import Table, against

VOCABULARY, STEPS = 32_000, 20


class Case(NamedTuple):
    size: str
    length: int
    dropout: float  # in attention
    tokens: int  # in a step
    corpus: Path

    def settings(self) -> Any:
        from bert_jax.presets import load_settings

        keys = {"data.train": self.corpus, "data.max_length": self.length, "data.layout": "line"}
        keys |= {"model.vocab_size": VOCABULARY, "model.attention_probs_dropout_prob": self.dropout}
        keys |= {"train.batch_size": self.tokens // self.length, "train.accumulation": 1}
        return load_settings(f"pretrain:{self.size}", keys | {"train.steps": 100})


def ours(case: Case) -> Callable[[], list[float]]:
    import jax
    import numpy as np

    from bert_jax.architecture import Architecture
    from bert_jax.data.pipeline import training_batches
    from bert_jax.planning import Setup
    from bert_jax.preparation import Preparation
    from bert_jax.training.sharding import ROWS, place
    from bert_jax.training.step import initial_state, make_step, state_layout

    architecture = Architecture(settings := case.settings(), None)
    setup = Setup(settings, architecture, Preparation(settings, architecture, None).in_memory())
    mesh, layout = setup.mesh, state_layout(setup.shapes, setup.optimizer, setup.mesh)
    steps = range(setup.plan.steps_per_epoch - 1)  # An epoch's last step is not full.
    batches = list(training_batches(setup.dataset.splits["train"], setup.plan, 0, steps))
    batches, signals = place((batches, np.zeros(mesh.size, int)), mesh, ROWS)
    step = make_step(setup.task, setup.bert, setup.optimizer, layout, mesh, 1)
    step, params = (
        step.lower(layout, batches[0], 0, 0, signals).compile(),
        setup.initial_params(None),
    )

    def measure() -> list[float]:
        state = initial_state(params, setup.optimizer, mesh)
        for count in (3, STEPS):
            start, reports = time.perf_counter(), []
            for done in range(count):
                state, report = step(state, batches[done % len(batches)], 0, done, signals)
                reports.append(report)
            jax.block_until_ready(state)
        return [sum(int(report.tokens) for report in reports) / (time.perf_counter() - start)]

    return measure


def peers(case: Case) -> Callable[[], list[float]]:
    """The tuned and the rewritten peer, on examples without any padding.

    Layers compile one by one, and the heads with their losses, which takes seconds, not minutes.
    """
    import torch
    import transformers
    from torch.nn.functional import cross_entropy

    from benchmarks.torch_peer import DEVICE, training_rate

    ids = torch.randint(VOCABULARY, (case.tokens // case.length, case.length))
    masked = torch.randperm(case.tokens)[: round(0.15 * case.tokens / 64) * 64]
    batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "masked": masked}
    batch["labels"] = torch.full_like(ids, -100).put(masked, ids.take(masked)).flatten()

    @torch.compile(dynamic=False)
    def heads(module: Any, states: Any, pooled: Any, labels: Any, order: Any) -> Any:
        tokens, sentences = module(states, pooled)
        return cross_entropy(tokens, labels) + cross_entropy(sentences, order)

    def measure(steps: int = STEPS, **shape: int) -> list[float]:
        config = transformers.BertConfig(
            **case.settings().model | shape, attn_implementation="sdpa"
        )
        with torch.device(DEVICE):
            model = transformers.BertForPreTraining(config)
        for part in (model.bert.embeddings, *model.bert.encoder.layer):
            part.compile(dynamic=False)

        def loss(inputs: dict, chosen: Any) -> Any:
            states, pooled = model.bert(inputs["input_ids"]).to_tuple()
            order = inputs["input_ids"][:, 0] % 2
            return heads(
                model.cls, states.flatten(0, 1)[chosen], pooled, inputs["labels"][chosen], order
            )

        losses = (
            lambda inputs: loss(inputs, slice(None)),
            lambda inputs: loss(inputs, inputs["masked"]),
        )
        return [
            training_rate(model, each, [batch] * steps, tuned=True, whole=False) for each in losses
        ]

    measure(1, num_hidden_layers=2)
    torch.cuda.empty_cache()
    return measure


def serve(side: Callable, case: Case, pipe: Any, turns: Any) -> None:
    with turns:
        measure = side(case)
    pipe.send("ready")
    pipe.recv()
    pipe.send(measure())


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--sizes", nargs="+", default=["base", "large"])
    arguments.add_argument("--lengths", nargs="+", type=int, default=[128, 512])
    arguments.add_argument("--dropouts", nargs="+", type=float, default=[0, 0.1])
    arguments.add_argument("--tokens", type=int, default=32_768, help="in a step")
    options = arguments.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    check = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "tests/model/test_fused_attention.py",
        "-k",
        "cudnn",
    ]
    checking = subprocess.Popen(check, stdout=sys.stderr)

    context = multiprocessing.get_context("spawn")
    turns = {ours: context.Semaphore(8), peers: context.Semaphore(4)}  # bounded by GPU memory
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder) / "corpus.txt"
        corpus.write_text("\n".join(" ".join(text.split()) for text in topics.values()), "utf-8")
        shapes = itertools.product(options.sizes, options.lengths, options.dropouts)
        cases, workers = [Case(*shape, options.tokens, corpus) for shape in shapes], {}
        for case, side in itertools.product(cases, turns):
            pipe, theirs = context.Pipe()
            process = context.Process(
                target=serve, args=(side, case, theirs, turns[side]), daemon=True
            )
            process.start()
            theirs.close()
            workers[case, side] = process, pipe
        if checking.wait():
            sys.exit("cuDNN attention does not match the plain path.")
        for _, pipe in workers.values():
            pipe.recv()

        table = Table(
            "size", "length", "attention dropout", "bert-jax", "tuned peer", "rewritten peer"
        )
        for case in cases:
            rates = []
            for process, pipe in (workers[case, side] for side in turns):
                pipe.send("go")
                rates += pipe.recv()
                process.kill()
                process.join()
            table.row(
                *case[:3], f"{rates[0]:,.0f}", *(against(rates[0], rate) for rate in rates[1:])
            )


if __name__ == "__main__":
    main()
