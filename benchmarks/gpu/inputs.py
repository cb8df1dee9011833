"""Texts and random models, made on the spot from the documentation that ships with Python."""

from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from benchmarks.common import write_rows
from bert_jax.catalogue import SIZES

VOCABULARY = 32_000
WORDS = {"short": 13, "long": 110}  # in the median text


def texts(kind: str, count: int) -> list[str]:
    """Stretches of prose, whose lengths spread as those of real texts do."""
    words = [word for text in topics.values() for word in text.split() if word.isalpha()]
    random = np.random.default_rng(0)
    lengths = random.lognormal(np.log(WORDS[kind]), 0.55, count).clip(2, 4 * WORDS[kind])
    starts = random.integers(len(words) - 4 * WORDS[kind], size=count)
    return [" ".join(words[at : at + int(n)]) for at, n in zip(starts, lengths, strict=True)]


def write(folder: Path, size: str, count: int) -> None:
    """A corpus, labelled files of `count` texts, and a classifier of that size."""
    import transformers

    from bert_jax.text.learn import learn_tokenizer

    documents = [" ".join(text.split()) for text in topics.values()]
    (folder / "corpus.txt").write_text("\n".join(documents), "utf-8")
    for kind in WORDS:
        rows = [(text, ("no", "yes")[" a " in text[:80]]) for text in texts(kind, count * 11 // 10)]
        (folder / kind).mkdir()
        for name, part in (("train", rows[:count]), ("eval", rows[count:])):
            write_rows(folder / kind / f"{name}.jsonl", [{"text": x, "label": y} for x, y in part])
    config = transformers.BertConfig(vocab_size=VOCABULARY, **SIZES[size])
    transformers.BertForSequenceClassification(config).save_pretrained(folder / "model")
    learn_tokenizer(documents).save(folder / "model")
