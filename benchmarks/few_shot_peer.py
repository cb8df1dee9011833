"""Classifiers of single texts on an embedder's vectors: `linear|setfit MODEL FOLDER`.

`setfit` needs the package of that name.
"""

import json
import sys
from pathlib import Path

from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score

from benchmarks.torch_peer import autocast


def linear(name: str, texts: dict, labels: dict, folder: Path) -> list:
    """Logistic regression on the frozen mean vectors, at the penalty with the best dev score."""
    model = SentenceTransformer(name)
    with autocast():
        vectors = {
            x: model.encode(texts[x], batch_size=64, normalize_embeddings=True) for x in texts
        }
    heads = (
        LogisticRegression(C=strength, max_iter=300).fit(vectors["train"], labels["train"])
        for strength in (3, 30, 300)
    )
    best = max(heads, key=lambda head: head.score(vectors["eval"], labels["eval"]))
    return best.predict(vectors["test"])


def setfit(name: str, texts: dict, labels: dict, folder: Path) -> list:
    """With 20 pairs of each kind for each text. Its default, all pairs, would take hours."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(name)
    arguments = TrainingArguments(str(folder / "setfit"), num_iterations=20, save_strategy="no")
    rows = Dataset.from_dict({"text": texts["train"], "label": labels["train"]})
    trainer = Trainer(model, arguments, train_dataset=rows)
    # SetFit's own `use_amp` asks for float16, which a CPU lacks.
    model.model_body.forward = in_bfloat16(model.model_body.forward)
    trainer.train()
    return model.predict(texts["test"])


def in_bfloat16(function):
    def call(*arguments, **options):
        with autocast():
            return function(*arguments, **options)

    return call


def main(method: str, name: str, folder: Path) -> None:
    rows = {
        path.stem: [json.loads(line) for line in path.read_bytes().splitlines()]
        for path in folder.glob("*.jsonl")
    }
    texts, labels = ({x: [row[key] for row in rows[x]] for x in rows} for key in ("text", "label"))
    guesses = {"linear": linear, "setfit": setfit}[method](name, texts, labels, folder)
    print("\n" + json.dumps({"test": accuracy_score(labels["test"], guesses)}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
