"""The libraries' own time on a text: `vocab KIND FILE` or `encode TOKENIZER FILE`."""

import sys
from pathlib import Path


def vocab(kind: str, path: str) -> None:
    if kind == "wordpiece":
        import tokenizers

        tokenizer = tokenizers.BertWordPieceTokenizer(lowercase=False)
        tokenizer.train(path, 32_000, min_frequency=0, limit_alphabet=10**6, show_progress=False)
        tokenizer.save(f"{path}.json")
        return
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        input=path,
        model_prefix=path,
        model_type=kind,
        vocab_size=32_000,
        hard_vocab_limit=False,
        character_coverage=1.0,
    )


def encode(source: str, path: str) -> None:
    """Only to lists of ids, which it throws away."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(source)
    with Path(path).open(encoding="utf-8") as file:
        while lines := file.readlines(2_000_000):
            for encoding in tokenizer.encode_batch_fast(lines):
                _ = encoding.ids


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
