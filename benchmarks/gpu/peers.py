"""PyTorch's side of each case. A function compiles, and returns the measurement to make.

Layers compile one by one, which takes seconds where a whole model takes minutes.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy

from benchmarks import inference_sides
from benchmarks.gpu import inputs
from benchmarks.inference_sides import seconds
from benchmarks.torch_peer import DEVICE, choose_batches, compile_layers, padded, training_rate
from bert_jax.catalogue import SIZES

Measure = Callable[[], dict[str, float]]
_rate = partial(training_rate, tuned=True, whole=False)


def pretrain(folder: Path, size: str, length: int, dropouts: tuple, tokens: int) -> Measure:
    """On examples without any padding. The rewritten peer's head reads masked positions only."""
    ids = torch.randint(inputs.VOCABULARY, (tokens // length, length))
    masked = torch.randperm(tokens)[: round(0.15 * tokens / 64) * 64]
    batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "masked": masked}
    batch["labels"] = torch.full_like(ids, -100).put(masked, ids.take(masked)).flatten()
    keys = SIZES[size] | {"vocab_size": inputs.VOCABULARY, "attn_implementation": "sdpa"}
    keys |= {"hidden_dropout_prob": dropouts[0], "attention_probs_dropout_prob": dropouts[1]}

    @torch.compile(dynamic=False)
    def heads(module: Any, states: Any, pooled: Any, labels: Any, order: Any) -> Any:
        tokens, sentences = module(states, pooled)
        return cross_entropy(tokens, labels) + cross_entropy(sentences, order)

    def measure(steps: int = 20, **shape: int) -> dict[str, float]:
        with torch.device(DEVICE):
            model = transformers.BertForPreTraining(transformers.BertConfig(**keys | shape))
        compile_layers(model, dynamic=False)

        def loss(given: dict, rewritten: bool) -> Any:
            states, pooled = model.bert(given["input_ids"]).to_tuple()
            chosen, order = given["masked"] if rewritten else slice(None), given["input_ids"][:, 0]
            return heads(
                model.cls, states.flatten(0, 1)[chosen], pooled, given["labels"][chosen], order % 2
            )

        return {
            name: _rate(model, partial(loss, rewritten=name == "rewritten"), [batch] * steps)
            for name in ("compiled", "rewritten")
        }

    measure(1, num_hidden_layers=2)
    torch.cuda.empty_cache()
    return measure


def fine_tune(folder: Path, kind: str) -> Measure:
    """Like our default, it has no attention dropout."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "model")
    rows = tokenizer(inputs.texts(kind, 3200), truncation=True, max_length=512)["input_ids"]
    batches = [
        {
            "input_ids": padded([rows[number] for number in chosen]),
            "attention_mask": padded([np.ones(len(rows[number])) for number in chosen]),
            "labels": torch.tensor(chosen % 2),
        }
        for chosen in choose_batches(np.array([*map(len, rows)]), 32, 25, grouped=True)
    ]
    load = partial(
        transformers.AutoModelForSequenceClassification.from_pretrained,
        folder / "model",
        attention_probs_dropout_prob=0.0,
    )
    models = {"compiled": compile_layers(load(), dynamic=True), "eager": load()}

    def rate(model: Any) -> float:
        return _rate(model, lambda given: model(**given).loss, batches)

    rate(models["compiled"])
    torch.cuda.empty_cache()
    return lambda: {name: rate(model) for name, model in models.items()}


def embed(folder: Path, kind: str, count: int) -> Measure:
    texts = inputs.texts(kind, count)
    runs = {
        name: inference_sides.peer(side, "embed", str(folder / "model"))
        for name, side in (("compiled", "compiled"), ("eager", "torch"))
    }
    for run in runs.values():
        run(texts)
    return lambda: {name: count / seconds(run, texts) for name, run in runs.items()}


def one_text(folder: Path, count: int) -> Measure:
    texts, run = inputs.texts("short", count), inference_sides.pipeline(str(folder / "model"))
    run(texts)
    return lambda: {"pipeline": count / sum(seconds(run, text) for text in texts)}
