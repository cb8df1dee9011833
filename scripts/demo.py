"""Pretrains a tiny BERT on Python's language reference. `scripts/demo` runs this."""

import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import bert_jax

SENTENCES = [
    "Otherwise, an exception is [MASK] by the interpreter.",
    "The expression [MASK] evaluated only once.",
    "Return a copy [MASK] the string.",
    "This method can [MASK] used to create a new object.",
]


def write_corpus(path: Path) -> None:
    """A paragraph of prose a line, without tables and code."""
    paragraphs = (" ".join(part.split()) for text in topics.values() for part in text.split("\n\n"))
    prose = [text for text in paragraphs if text.endswith((".", ":")) and text.count(" ") > 5]
    path.write_text("\n".join(dict.fromkeys(prose)), encoding="utf-8")


def pretrain(folder: Path) -> Path:
    config = bert_jax.preset("pretrain:tiny")
    config.data.train = folder / "reference.txt"
    config.data.max_length = 64
    config.data.sentence_task = "none"  # So few pairs would only be memorised.
    config.vocab.kind, config.vocab.size = "wordpiece", 2000
    config.train.steps, config.train.log_every, config.train.eval_every = 3000, 250, 1000
    scores = bert_jax.fit(config, folder / "pretrain")["eval"]
    print(
        f"\nHeld-out loss at [MASK]: {scores['mask_token_loss']:.2f} "
        f"(word frequencies alone give {scores['unigram_loss']:.2f})\n"
    )
    return folder / "pretrain"


def main() -> None:
    Path("runs").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="demo-", dir="runs"))
    write_corpus(folder / "reference.txt")
    model = bert_jax.load(pretrain(folder))
    for sentence, (candidates,) in zip(SENTENCES, model.fill_mask(SENTENCES), strict=True):
        print(sentence.replace("[MASK]", f"[{candidates[0]['token']}]"))


if __name__ == "__main__":
    main()
