"""Times transformers' BertForPreTraining on the examples and model of one of our runs.

The rewritten peer is the tuned one with its MLM head on the masked positions only.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy

from benchmarks.torch_peer import Inputs, choose_batches, padded, training_rate


def collate(examples: dict[str, np.ndarray], chosen: np.ndarray, mask_id: int) -> Inputs:
    lengths = examples["lengths"]
    starts = lengths.cumsum() - lengths
    ids = padded([examples["ids"][starts[i] : starts[i] + lengths[i]] for i in chosen])
    places = torch.arange(ids.shape[1])
    real = places < torch.tensor(lengths[chosen])[:, None]
    text = real & ~torch.isin(ids, torch.tensor(examples["special_ids"]))
    # A fixed count, so that a compiled peer meets no more shapes than it must.
    count = round(0.15 * int(text.sum()) / 8) * 8
    masked = torch.rand(ids.shape).masked_fill(~text, -1).flatten().topk(count).indices
    labels = torch.full_like(ids, -100).put(masked, ids.take(masked))
    sentence = torch.tensor(examples["next_sentence"][chosen]).long()
    return {
        "input_ids": ids.put(masked, torch.full_like(masked, mask_id)),
        "attention_mask": real.long(),
        "token_type_ids": real
        * (places >= torch.tensor(examples["first_lengths"][chosen])[:, None]).long(),
        "labels": labels,
        "next_sentence_label": sentence.masked_fill(sentence < 0, -100),
        "masked": masked,
    }


def main(peer: str, workdir: Path, examples_file: Path, batch_size: int, steps: int) -> None:
    config = transformers.BertConfig.from_pretrained(workdir / "model", attn_implementation="sdpa")
    model = transformers.BertForPreTraining(config)
    examples = dict(np.load(examples_file))

    def stock_loss(inputs: Inputs) -> torch.Tensor:
        return model(**{name: inputs[name] for name in inputs if name != "masked"}).loss

    def rewritten_loss(inputs: Inputs) -> torch.Tensor:
        states = model.bert(inputs["input_ids"], inputs["attention_mask"], inputs["token_type_ids"])
        masked = states.last_hidden_state.flatten(0, 1)[inputs["masked"]]
        tokens, sentences = model.cls(masked, states.pooler_output)
        token_loss = cross_entropy(tokens, inputs["labels"].take(inputs["masked"]))
        return token_loss + cross_entropy(sentences, inputs["next_sentence_label"])

    tuned = peer != "default"
    chosen = choose_batches(examples["lengths"], batch_size, steps, grouped=tuned)
    batches = [collate(examples, batch, int(examples["mask_id"])) for batch in chosen]
    rate = training_rate(
        model, rewritten_loss if peer == "rewritten" else stock_loss, batches, tuned
    )
    print(json.dumps({"tokens_per_second": rate}))


if __name__ == "__main__":
    peer, workdir, examples_file, batch_size, steps = sys.argv[1:]
    main(peer, Path(workdir), Path(examples_file), int(batch_size), int(steps))
