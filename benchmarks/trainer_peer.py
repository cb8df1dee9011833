"""A whole fine-tune as a tuned `Trainer` script."""

import argparse
import json
import time
from pathlib import Path

import torch
from transformers import AutoTokenizer, Trainer, TrainingArguments, set_seed

from benchmarks.peer_tasks import task_for
from benchmarks.torch_peer import compile_layers, has_bfloat16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path, help="with train.jsonl, eval.jsonl and any test.jsonl")
    parser.add_argument("--metric", default="accuracy")
    parser.add_argument("--rate", type=float, default=5e-5)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--compiled", action="store_true")
    options, start = parser.parse_args(), time.perf_counter()

    rows = {
        path.stem: [json.loads(line) for line in path.read_bytes().splitlines()]
        for path in options.folder.glob("*.jsonl")
    }
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    task = task_for(tokenizer, rows["train"])
    splits = {name: task.encode(rows[name]) for name in rows}
    arguments = TrainingArguments(
        options.folder / "peer",
        num_train_epochs=3,
        learning_rate=options.rate,
        warmup_steps=0.1,
        per_device_train_batch_size=options.batch,
        per_device_eval_batch_size=64,
        use_cpu=not torch.cuda.is_available(),
        bf16=has_bfloat16(),
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length",
        eval_strategy="epoch",
        save_strategy="best",
        metric_for_best_model=options.metric,
        load_best_model_at_end=True,
        include_for_metrics=["inputs"],
        disable_tqdm=True,
    )
    set_seed(0)
    model = task.model.from_pretrained(options.model, **task.options)
    trainer = Trainer(
        compile_layers(model, dynamic=True) if options.compiled else model,
        arguments,
        data_collator=task.collator(tokenizer),
        train_dataset=splits["train"],
        eval_dataset=splits["eval"],
        processing_class=tokenizer,
        compute_metrics=task.scores,
    )
    trainer.train()
    trainer.save_model()
    result = {"eval": trainer.state.best_metric}
    if "test" in splits:
        result["test"] = trainer.predict(splits["test"]).metrics[f"test_{options.metric}"]
    print(json.dumps(result | {"seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
