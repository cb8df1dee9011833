"""Plots the vectors of "bank" in river and money sentences, from Word2Vec and from BERT."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import bert_jax

SENTENCES = {
    "river": [
        "We sat on the bank and watched the river go by.",
        "The boat drifted towards the muddy bank.",
        "Willows grow along the far bank of the stream.",
        "He fished from the grassy bank all morning.",
        "The flood washed away the north bank.",
        "An otter slid down the bank into the water.",
    ],
    "money": [
        "The bank approved her loan within a week.",
        "I opened a savings account at the bank.",
        "The bank charges a fee for each transfer.",
        "He went to the bank to cash a cheque.",
        "The central bank raised interest rates.",
        "Her bank froze the stolen credit card.",
    ],
}
TEXTS = [text for texts in SENTENCES.values() for text in texts]


def static_vectors() -> np.ndarray:
    """These few sentences are corpus enough: on any other, too, a word gets one vector."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("train.txt", "eval.txt"):  # so that no sentence is held out
            Path(folder, name).write_text("\n".join(TEXTS))
        config = bert_jax.preset("word2vec")
        config.data.train, config.data.eval = f"{folder}/train.txt", f"{folder}/eval.txt"
        config.vocab.min_count, config.vectors.subsample = 1, 0
        bert_jax.fit(config, f"{folder}/run")
        return bert_jax.load(f"{folder}/run").embed_word(TEXTS, "bank")


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--model", default="google-bert/bert-base-uncased")
    arguments.add_argument("--output", default="bank.png")
    options = arguments.parse_args()
    found = {
        "Word2Vec": static_vectors(),
        "BERT": bert_jax.load(options.model).embed_word(TEXTS, "bank"),
    }
    senses = np.repeat(list(SENTENCES), [len(texts) for texts in SENTENCES.values()])
    same, others = senses[:, None] == senses, ~np.eye(len(TEXTS), dtype=bool)
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, (name, vectors) in zip(
        figure.subplots(1, 2, sharex=True, sharey=True), found.items(), strict=True
    ):
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        cosines = vectors @ vectors.T
        within, between = cosines[same & others].mean(), cosines[~same].mean()
        print(f"{name}: cosine {within:.2f} within a sense, {between:.2f} between senses")
        directions, strengths, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
        points = (directions * strengths)[:, :2]
        for sense, marker in zip(SENTENCES, "ox", strict=True):
            axes.scatter(*points[senses == sense].T, label=sense, marker=marker, s=70)
        axes.set(title=f'"bank" in {name}', xlabel="first principal component")
    figure.axes[0].set(ylabel="second")
    figure.axes[0].legend()
    figure.savefig(options.output, dpi=90)


if __name__ == "__main__":
    main()
