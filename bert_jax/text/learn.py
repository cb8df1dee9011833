"""Learns a vocabulary from a sample of text. The same sample always gives the same vocabulary."""

import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from tokenizers import normalizers, trainers

from bert_jax.errors import UserError
from bert_jax.system.console import say
from bert_jax.text import backends
from bert_jax.text.special_tokens import BERT_TOKENS
from bert_jax.text.tokenizer import WORD_START, Tokenizer

KINDS = ("bpe", "unigram", "wordpiece", "char")

# Whitespace, and the characters that SentencePiece reserves: it skips a whole line for a "▅".
_SEPARATORS = re.compile(rf"[^\S\n ]|[\0▅{WORD_START}]")
# Whole words where possible. Trainers skip long lines, and take quadratic time on long words.
_PASSAGE = re.compile(r"\S.{0,255}(?!\S)|\S{256}")
# Unigram's sums depend on how the work is divided, so this does not follow the core count.
_THREADS = 16


def learn_tokenizer(
    lines: Sequence[str], size: int = 32000, kind: str = "bpe", lowercase: bool = False
) -> Tokenizer:
    """Learns at most `size` pieces, which cover every character of `lines`."""
    if kind not in KINDS:
        raise UserError(f"Unknown kind of vocabulary {kind!r}. Choose from {', '.join(KINDS)}.")
    passages = _passages(lines, lowercase)
    if not passages:
        raise UserError("Found no text to learn a vocabulary from. Check the files and the column.")
    if kind == "wordpiece":
        tokenizer = _learn_wordpiece(passages, size, lowercase)
    else:
        tokenizer = _learn_sentencepiece(passages, size, kind, lowercase)
    if tokenizer.vocab_size < size and kind != "char":
        say(f"The text is too small for {size:,} pieces; learned {tokenizer.vocab_size:,}.")
    return tokenizer


def learn_words(texts: Iterable[str], size: int, min_count: int, lowercase: bool) -> Tokenizer:
    """The commonest whole words that occur at least `min_count` times. It streams the texts."""
    normalizer = normalizers.Sequence(_normalizing(lowercase))
    counter = backends.from_words([], normalizer)
    trainer = trainers.WordLevelTrainer(
        vocab_size=size, min_frequency=min_count, special_tokens=BERT_TOKENS, show_progress=False
    )
    counter.train_from_iterator(texts, trainer)
    ids = counter.get_vocab()
    if len(ids) < len(BERT_TOKENS) + 2:
        raise UserError(
            f"Fewer than two words occur {min_count} times. Add text, or lower vocab.min_count."
        )
    return Tokenizer(backends.from_words(sorted(ids, key=ids.__getitem__), normalizer))


def _normalizing(lowercase: bool) -> list[normalizers.Normalizer]:
    return [normalizers.NFC(), *([normalizers.Lowercase()] if lowercase else [])]


def _passages(lines: Sequence[str], lowercase: bool) -> list[str]:
    """The lines, normalised as the tokenizer will normalise them, in short passages."""
    text = "\n".join(unicodedata.normalize("NFC", line) for line in lines)
    if lowercase:
        text = text.replace("Σ", "σ").lower()  # `tokenizers` has no rule for a final sigma.
    return _PASSAGE.findall(_SEPARATORS.sub(" ", text))


def _check_size(size: int, minimum: int) -> None:
    if size < minimum:
        raise UserError(
            f"A vocabulary of {size:,} cannot hold the text's characters and the special tokens. "
            f"Ask for at least {minimum:,}."
        )


def _learn_sentencepiece(passages: list[str], size: int, kind: str, lowercase: bool) -> Tokenizer:
    import sentencepiece

    alphabet = set("".join(passages)) - {" "}
    _check_size(size, len(BERT_TOKENS) + len(alphabet | {WORD_START}))
    pad, unk, *others = BERT_TOKENS
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(passages),
        model_writer=model,
        model_type=kind,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        required_chars="".join(sorted(alphabet)),  # In a large sample, coverage rounds up to 1.
        normalization_rule_name="identity",
        pad_id=0,
        pad_piece=pad,
        unk_id=1,
        unk_piece=unk,
        bos_id=-1,
        eos_id=-1,
        control_symbols=others,
        num_threads=_THREADS,
        minloglevel=2,
    )
    steps = _normalizing(lowercase)
    return Tokenizer(backends.from_sentencepiece(model.getvalue(), steps), model.getvalue())


def _learn_wordpiece(passages: list[str], size: int, lowercase: bool) -> Tokenizer:
    cleaner = normalizers.BertNormalizer(strip_accents=False, lowercase=lowercase)

    def train(texts: list[str], first_tokens: list[str], size: int) -> list[str]:
        backend = backends.from_wordpiece([], cleaner)
        trainer = trainers.WordPieceTrainer(
            vocab_size=size, special_tokens=first_tokens, show_progress=False
        )
        backend.train_from_iterator(texts, trainer)
        ids = backend.get_vocab(with_added_tokens=False)
        return sorted(ids, key=ids.__getitem__)

    # The trainer numbers "##" characters in hash order and breaks ties by number. Finding them
    # first, and numbering them ourselves, makes the result repeatable.
    base_tokens = BERT_TOKENS + sorted(train(_letter_pairs(passages, cleaner), [], size=0))
    _check_size(size, len(base_tokens))
    normalizer = normalizers.Sequence([normalizers.NFC(), cleaner])
    return Tokenizer(backends.from_wordpiece(train(passages, base_tokens, size), normalizer))


def _letter_pairs(passages: list[str], cleaner: normalizers.Normalizer) -> list[str]:
    """The distinct pairs of neighbouring characters. They show, as the whole text would, which
    characters can continue a word."""
    text = f" {' '.join(passages)} "
    for character in set(text):
        if not cleaner.normalize_str(character):
            text = text.replace(character, "")
    codes = np.frombuffer(text.encode("utf-32-le"), "<u4").astype("<u8")
    return np.unique(codes[:-1] | codes[1:] << 32).view("<U2").tolist()
