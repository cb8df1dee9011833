"""Word2Vec beside gensim. Run by itself, it scores both sides' vectors."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import (
    SHARED_DATA,
    Cases,
    Finished,
    Row,
    Table,
    flags,
    measure,
    require,
    scratch,
)
from bert_jax.config import DataSettings
from bert_jax.readers.corpus import open_corpus
from bert_jax.readers.labelled.sources import open_inputs
from bert_jax.rows.sentences import split_sentences
from bert_jax.text.learn import learn_words

CORPORA = {
    "Korean": ["nsmc/train_from_raw.txt.gz"],
    "English": ["wikitext2/wiki.valid.raw", "wikitext2/wiki.test.raw", "goemotions/train.tsv"],
}
METHODS = ("skipgram", "cbow")
_SPLITTER = learn_words(["a b"], 10, 1, lowercase=True)


def words_of(text: str) -> list[str]:
    return [word for word, _ in _SPLITTER.split_words(text)]


def write_corpus(language: str, folder: Path, copies: int = 1) -> None:
    """A sentence a line with spaces between the words, so that both sides read the same."""
    corpus = open_corpus(",".join(str(SHARED_DATA / name) for name in CORPORA[language]))
    lines = [
        line + "\n"
        for document in corpus.documents()
        for part in split_sentences(document)
        for line in split_sentences(" ".join(words_of(part)))
    ]
    (folder / "corpus.txt").write_text("".join(lines) * copies, encoding="utf-8")
    (folder / "eval.txt").write_text("".join(lines[:100]), encoding="utf-8")  # so none is held out


def train_both(
    method: str, folder: Path, seed: int, reader: str
) -> Iterator[tuple[Finished, Path]]:
    corpus, run = folder / "corpus.txt", folder / f"{method}-{seed}"
    keys = {"data.train": corpus, "data.eval": folder / "eval.txt"}
    keys |= {"vectors.method": method, "train.seed": seed}
    ours = measure("bert_jax.train", "--config", "word2vec", "--workdir", run, *flags(keys))
    yield ours, run / "model/vectors.txt"
    yield (
        measure("benchmarks.word2vec_peer", method, corpus, run / "peer", seed, reader),
        run / "peer",
    )


def cases() -> Cases:
    for method, (language, copies) in itertools.product(METHODS, [("Korean", 1), ("English", 10)]):
        corpus = f"{language}, {copies} times over" if copies > 1 else language
        yield f"word2vec {method}; {corpus}", partial(speed, method, language, copies)


def speed(method: str, language: str, copies: int, folder: Path) -> Iterator[Row]:
    write_corpus(language, folder, copies)
    (ours, _), (theirs, _) = train_both(method, folder, 0, "file")
    rates = [side.result["tokens_per_second"] for side in (ours, theirs)]
    yield Row("words/s", rates[0], "gensim", rates[1], 1)
    yield Row("seconds, command", ours.seconds, "gensim", theirs.seconds, None)


def reviews(name: str) -> tuple[list[list[str]], list[str]]:
    inputs = list(open_inputs(str(SHARED_DATA / name), "text", DataSettings(), target="class"))
    return [words_of(item.text) for item in inputs], [item.label[0] for item in inputs]


def probe(splits: Iterable[tuple[list, list]], vectors) -> dict[str, float]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def mean(words: list[str]) -> np.ndarray:
        rows = [vectors.key_to_index[word] for word in words if word in vectors.key_to_index]
        return vectors.vectors[rows].sum(0) / max(1, len(rows))

    train, test = ((np.stack(list(map(mean, texts))), labels) for texts, labels in splits)
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return {"NSMC probe": classifier.fit(*train).score(*test)}


def word_tests(vectors) -> dict[str, float]:
    from gensim.test.utils import datapath

    pairs = {"WordSim-353": "wordsim353.tsv", "SimLex-999": "simlex999.txt"}
    scores = {name: vectors.evaluate_word_pairs(datapath(pairs[name]))[1][0] for name in pairs}
    return scores | {
        "Analogies": vectors.evaluate_word_analogies(datapath("questions-words.txt"))[0]
    }


def main() -> None:
    from gensim.models import KeyedVectors

    require(SHARED_DATA)
    splits = reviews("nsmc/train_from_raw.txt.gz"), reviews("nsmc/ratings_test.txt")
    table = Table("Measure", "Method", "bert-jax", "gensim")
    for language, score in (("Korean", partial(probe, splits)), ("English", word_tests)):
        with scratch() as folder:
            write_corpus(language, folder)
            for method in METHODS:
                runs = [
                    [score(KeyedVectors.load_word2vec_format(path)) for _, path in sides]
                    for sides in (train_both(method, folder, seed, "lines") for seed in range(3))
                ]
                for name in runs[0][0]:
                    values = np.array([[side[name] for side in run] for run in runs]).T
                    table.row(name, method, *(f"{x.mean():.3f} ± {x.std():.3f}" for x in values))


if __name__ == "__main__":
    main()
