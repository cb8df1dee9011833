"""A whole fine-tune as a tuned `Trainer` script: `MODEL FOLDER [compiled]`.

The folder holds train.csv and eval.csv.
"""

import csv
import json
import sys
import time
from pathlib import Path

import torch
from sklearn.metrics import f1_score
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
)

from benchmarks.torch_peer import compile_layers, has_bfloat16


def main(name: str, folder: Path, compiled: bool) -> None:
    start = time.perf_counter()
    tokenizer, labels = AutoTokenizer.from_pretrained(name), {}

    def read(split: str) -> list[dict]:
        with (folder / f"{split}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        encoded = tokenizer([row["text"] for row in rows], truncation=True, max_length=128)
        return [
            {"input_ids": ids, "label": labels.setdefault(row["label"], len(labels))}
            for row, ids in zip(rows, encoded["input_ids"], strict=True)
        ]

    train, held_out = read("train"), read("eval")
    arguments = TrainingArguments(
        folder / "peer",
        num_train_epochs=3,
        per_device_train_batch_size=32,
        per_device_eval_batch_size=64,
        use_cpu=not torch.cuda.is_available(),
        bf16=has_bfloat16(),
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length",
        eval_strategy="epoch",
        save_strategy="best",
        metric_for_best_model="macro_f1",
        load_best_model_at_end=True,
        disable_tqdm=True,
    )
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(labels))
    trainer = Trainer(
        compile_layers(model, dynamic=True) if compiled else model,
        arguments,
        train_dataset=train,
        eval_dataset=held_out,
        processing_class=tokenizer,
        compute_metrics=lambda result: {
            "macro_f1": f1_score(result.label_ids, result.predictions.argmax(1), average="macro")
        },
    )
    trainer.train()
    trainer.save_model()
    print(json.dumps({"seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:] == ["compiled"])
