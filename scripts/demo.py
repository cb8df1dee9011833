"""Pretrains a tiny BERT on Python's language reference, then teaches it word spacing."""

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
UNSPACED = "Thisfunctionreturnsalistofallthenamesthataredefinedinaclass."
# Both runs together must take under two minutes on two cores, in float32.
SHORT_RUN = {
    "steps": 600,
    "optimizer": "muon",
    "learning_rate": 8e-3,
    "weight_decay": 0.1,
    "dropout": False,
    "log_every": 100,
    "eval_every": 300,
}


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
    config.model.intermediate_size = 256  # Half of tiny's, for speed.
    config.train.update(SHORT_RUN)
    scores = bert_jax.fit(config, folder / "pretrain")["eval"]
    print(
        f"\nHeld-out loss at [MASK]: {scores['mask_token_loss']:.2f} "
        f"(word frequencies alone give {scores['unigram_loss']:.2f})\n"
    )
    return folder / "pretrain"


def teach_spacing(folder: Path, pretrained: Path) -> Path:
    config = bert_jax.preset("spacing")
    config.init_from = pretrained
    config.data.train = folder / "reference.txt"
    config.train.update(SHORT_RUN)
    bert_jax.fit(config, folder / "spacing")
    return folder / "spacing"


def main() -> None:
    Path("runs").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="demo-", dir="runs"))
    write_corpus(folder / "reference.txt")
    pretrained = pretrain(folder)
    model = bert_jax.load(pretrained)
    for sentence, (candidates,) in zip(SENTENCES, model.fill_mask(SENTENCES), strict=True):
        print(sentence.replace("[MASK]", f"[{candidates[0]['token']}]"))

    print("\nNow the same model learns to put spaces back.\n", flush=True)
    spacer = bert_jax.load(teach_spacing(folder, pretrained))
    print(f"\n{UNSPACED}\n{spacer.predict(UNSPACED)}")


if __name__ == "__main__":
    main()
