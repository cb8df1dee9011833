"""Fine-tunes with transformers at the settings of one of our runs.

It reads, tokenizes and scores with bert-jax, so that only the training differs.
"""

import itertools
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.torch_peer import (
    DEVICE,
    Inputs,
    autocast,
    choose_batches,
    make_step,
    padded,
    training_rate,
)
from bert_jax.batch import Outputs, concatenate
from bert_jax.fitting.architecture import starting_point, training_config
from bert_jax.fitting.dataset import Preparation
from bert_jax.presets import load_settings
from bert_jax.rows.shards import Shards
from bert_jax.tasks import task_named
from bert_jax.training.usage import forward_flops

CLASSES = {
    "classify": transformers.AutoModelForSequenceClassification,
    "regress": transformers.AutoModelForSequenceClassification,
    "tag": transformers.AutoModelForTokenClassification,
    "span": transformers.AutoModelForQuestionAnswering,
}


class Split:
    """Our examples, out of their rows."""

    def __init__(self, shards: Shards, head) -> None:
        rows = concatenate([shards.read(number) for number in range(len(shards.sizes))])
        self.head, self.lengths = head, rows.lengths[rows.lengths > 0]
        self.scorer = task_named(head.name).scorer(head, shards)
        per_token = {"ids": rows.ids, "types": rows.type_ids} | rows.token_labels
        self.fields = {
            name: np.split(x[rows.real], self.lengths.cumsum()[:-1])
            for name, x in per_token.items()
        }
        self.fields |= {name: x[rows.lengths > 0] for name, x in rows.example_labels.items()}

    def collate(self, chosen: np.ndarray) -> Inputs:
        fields = {name: [values[i] for i in chosen] for name, values in self.fields.items()}
        inputs = {"input_ids": padded(fields["ids"]), "token_type_ids": padded(fields["types"])}
        inputs["attention_mask"] = padded([np.ones(n) for n in self.lengths[chosen]])
        if "tag" in fields:
            inputs["labels"] = (tags := padded(fields["tag"], -1)).masked_fill(tags < 0, -100)
        elif "answer" in fields:
            inputs["start_positions"], inputs["end_positions"] = padded(fields["answer"]).T
        else:
            targets = np.array(fields["target"])
            if self.head.name == "regress":
                targets = (targets - self.head.centre) / self.head.spread
            inputs["labels"] = torch.tensor(targets).to(
                torch.long if targets.ndim == 1 else torch.float
            )
        return {name: tensor.to(DEVICE) for name, tensor in inputs.items()}

    def batches(self, size: int, seed: int) -> Iterator[Inputs]:
        sampler = transformers.trainer_pt_utils.LengthGroupedSampler(
            size, lengths=self.lengths.tolist(), generator=torch.manual_seed(seed)
        )
        while True:
            order = np.array(list(sampler))
            yield from map(self.collate, np.split(order, range(size, len(order), size)))

    @torch.no_grad()
    def score(self, model: torch.nn.Module) -> dict:
        model.eval()
        logits = {}
        for chosen in np.array_split(np.argsort(self.lengths), math.ceil(len(self.lengths) / 64)):
            with autocast():
                out = model(**self.collate(chosen))
            values = (
                out.logits
                if "logits" in out
                else torch.stack([out.start_logits, out.end_logits], -1)
            )
            for i, row in zip(chosen, values.float().cpu().numpy(), strict=True):
                logits[self.fields["number"][i]] = (
                    row[: self.lengths[i]] if row.ndim == 2 else row[None]
                )
        model.train()
        values = np.concatenate([logits[number] for number in sorted(logits)])
        if self.head.name == "regress":
            values = values * self.head.spread + self.head.centre
        outputs = Outputs(
            *({k: np.asarray(x) for k, x in part.items()} for part in self.head.outputs(values))
        )
        return self.scorer.score(self.scorer.predicted(outputs))


def main(mode: str, workdir: Path, steps: int) -> None:
    """`mode` is `train`, or `tuned` to time the steps."""
    settings = load_settings(workdir / "config.json")
    architecture, pretrained = starting_point(settings)
    train, preparation = settings.train, Preparation(settings, architecture, pretrained)
    ours = training_config(architecture.draft, settings)
    splits = {
        name: Split(shards, preparation.head)
        for name, shards in preparation.in_memory().dataset.splits.items()
    }
    torch.manual_seed(train.seed)
    config = transformers.AutoConfig.from_pretrained(workdir / "model")
    config.attention_probs_dropout_prob = ours.attention_probs_dropout_prob
    model = (
        CLASSES[settings.task].from_pretrained(settings.init_from, config=config).to(DEVICE).train()
    )

    def loss_of(inputs: Inputs) -> torch.Tensor:
        return model(**inputs).loss

    if mode != "train":
        chosen = choose_batches(splits["train"].lengths, train.batch_size, steps, grouped=True)
        batches = [splits["train"].collate(batch) for batch in chosen]
        rate = training_rate(model, loss_of, batches, tuned=True)
        lengths = splits["train"].lengths
        flops = forward_flops(ours, np.average(lengths, weights=lengths))
        print(json.dumps({"tokens_per_second": rate, "flops": 3 * flops}))
        return

    groups = [
        {
            "params": [x for x in model.parameters() if (x.ndim > 1) == decays],
            "weight_decay": train.weight_decay * decays,
        }
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, train.learning_rate, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(
        optimizer, int(train.warmup * steps), steps
    )
    step, best = make_step(model, loss_of, optimizer, tuned=True), (-math.inf, None)
    batches = itertools.islice(splits["train"].batches(train.batch_size, train.seed), steps)
    for number, inputs in enumerate(batches, 1):
        step(inputs)
        schedule.step()
        if number % train.eval_every == 0 or number == steps:
            merit = splits["eval"].score(model)[train.metric] * (
                -1 if train.metric == "rmse" else 1
            )
            if merit > best[0]:
                best = merit, {name: x.clone() for name, x in model.state_dict().items()}
    model.load_state_dict(best[1])
    model.save_pretrained(workdir / "peer")
    print(json.dumps({"test": splits["test"].score(model)}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
