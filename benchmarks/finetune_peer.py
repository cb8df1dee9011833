"""Times transformers' steps at the settings of one of our runs: `WORKDIR STEPS`.

It reads and tokenizes with bert-jax, so that only the training differs.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.torch_peer import (
    DEVICE,
    Inputs,
    choose_batches,
    padded,
    training_rate,
)
from bert_jax.batch import concatenate
from bert_jax.fitting.architecture import starting_point, training_config
from bert_jax.fitting.dataset import Preparation
from bert_jax.presets import load_settings
from bert_jax.rows.shards import Shards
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


def main(workdir: Path, steps: int) -> None:
    settings = load_settings(workdir / "config.json")
    architecture, pretrained = starting_point(settings)
    train, preparation = settings.train, Preparation(settings, architecture, pretrained)
    ours = training_config(architecture.draft, settings)
    head, dataset = preparation.in_memory()
    split = Split(dataset.splits["train"], head)
    torch.manual_seed(train.seed)
    config = transformers.AutoConfig.from_pretrained(workdir / "model")
    config.attention_probs_dropout_prob = ours.attention_probs_dropout_prob
    model = (
        CLASSES[settings.task].from_pretrained(settings.init_from, config=config).to(DEVICE).train()
    )

    def loss_of(inputs: Inputs) -> torch.Tensor:
        return model(**inputs).loss

    chosen = choose_batches(split.lengths, train.batch_size, steps, grouped=True)
    rate = training_rate(model, loss_of, [split.collate(batch) for batch in chosen], tuned=True)
    flops = forward_flops(ours, np.average(split.lengths, weights=split.lengths))
    print(json.dumps({"tokens_per_second": rate, "flops": 3 * flops}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
