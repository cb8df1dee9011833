"""Loads the tokenizers that people already have. No code that comes with them ever runs."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import tokenizers
from tokenizers import models, normalizers

from bert_jax.errors import UserError
from bert_jax.system.console import say
from bert_jax.system.hub import local_folder
from bert_jax.system.storage import as_path, on_disk
from bert_jax.text import backends
from bert_jax.text.classes import ADDED_TOKENS_FILE, SPECIAL_TOKENS_FILE, TokenizerClass
from bert_jax.text.conventions import Conventions
from bert_jax.text.tokenizer import (
    CONFIG_FILE,
    SENTENCEPIECE_FILE,
    TOKENIZER_FILE,
    VOCAB_FILE,
    WORD_START,
    Tokenizer,
)

# What a download must hold for `load_tokenizer` to read it.
TOKENIZER_PATTERNS = (
    TOKENIZER_FILE,
    CONFIG_FILE,
    VOCAB_FILE,
    "*.model",
    ADDED_TOKENS_FILE,
    SPECIAL_TOKENS_FILE,
    "config.json",
)
_BRACKETED = re.compile(r"\[.+\]|<.+>")


def load_tokenizer(source: str | Path, lowercase: bool | None = None) -> Tokenizer:
    """Loads a folder, tokenizer.json, vocab.txt, SentencePiece model or hub name.

    `lowercase` settles the case where the files do not; without it, the entries do.
    """
    path = as_path(source).expanduser()
    if not path.is_file():
        path = local_folder(source, TOKENIZER_PATTERNS)
    try:
        tokenizer = _from_file(_defining_file(path), lowercase)
    except (UserError, OSError) as error:
        raise UserError(f"Cannot load the tokenizer {source}: {error}") from error
    if lowercase not in (None, tokenizer.lowercase):
        raise UserError(
            f"lowercase={lowercase} conflicts with the tokenizer {source} "
            f"({tokenizer.describe()}). Leave lowercase unset, or choose another tokenizer."
        )
    return tokenizer


def _defining_file(path: Path) -> Path:
    """The file that says most about the tokenizer at `path`."""
    if path.is_file():
        fuller = path.with_name(TOKENIZER_FILE)
        is_part = path.name in (VOCAB_FILE, SENTENCEPIECE_FILE) and fuller.is_file()
        return fuller if is_part else path
    for name in (TOKENIZER_FILE, VOCAB_FILE):
        if (path / name).is_file():
            return path / name
    if model := _sentencepiece_file(path):
        return model
    raise UserError(f"Found no {TOKENIZER_FILE}, {VOCAB_FILE} or SentencePiece .model file in it.")


def _sentencepiece_file(folder: Path) -> Path | None:
    if (folder / SENTENCEPIECE_FILE).is_file():
        return folder / SENTENCEPIECE_FILE
    files = sorted(folder.glob("*.model"))
    if len(files) > 1:
        names = ", ".join(file.name for file in files)
        raise UserError(f"Found several SentencePiece models ({names}). Keep one in the folder.")
    return files[0] if files else None


def _from_file(file: Path, lowercase: bool | None) -> Tokenizer:
    kind = TokenizerClass(file.parent)
    lowercase = kind.config.get("do_lower_case", lowercase)
    tokens = [] if file.suffix in (".json", ".model") else _read_vocabulary(file)
    model = None
    if _count_prefixed(tokens, WORD_START) > _count_prefixed(tokens, "##"):  # KoBERT's layout
        if not (model := _sentencepiece_file(file.parent)):
            raise UserError(
                f"{file.name} holds SentencePiece pieces ({WORD_START}), which only their model "
                "can apply. Put its .model file in the same folder."
            )
        backend = _from_sentencepiece(model, kind, lowercase, tokens)
    else:
        kind.require_stock(file)
        if file.suffix == ".json":
            backend = _from_json(file, kind, lowercase)
            beside = file.with_name(SENTENCEPIECE_FILE)
            if beside.is_file() and not isinstance(backend.model, models.WordPiece):
                model = beside
        elif file.suffix == ".model":
            backend, model = _from_sentencepiece(file, kind, lowercase), file
        else:
            backend = _from_wordpiece(file, tokens, kind, lowercase)
    kind.add_tokens(backend)
    conventions = Conventions.read(kind.config, backend)
    if isinstance(backend.model, models.WordPiece) and "unk" in conventions.roles:
        backend.model.unk_token = conventions.roles["unk"]
    return Tokenizer(backend, model.read_bytes() if model else None, conventions)


def _from_json(file: Path, kind: TokenizerClass, lowercase: bool | None) -> tokenizers.Tokenizer:
    try:
        with on_disk(file) as local:
            backend = tokenizers.Tokenizer.from_file(str(local))
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise UserError(f"{file.name} is damaged, or not a tokenizer ({error}).") from error
    model = backend.model
    has_whole_words = isinstance(model, models.WordPiece | models.WordLevel)
    if not has_whole_words and "Metaspace" not in str(backend.pre_tokenizer):
        raise UserError("It is neither WordPiece nor SentencePiece, the kinds that BERT uses.")
    if isinstance(model, models.BPE) and model.dropout:
        raise UserError(f"{file.name} has BPE dropout, which splits at random. Set it to null.")
    if kind.family == "bert" and kind.is_configured and isinstance(model, models.WordPiece):
        kind.rebuild_wordpiece(backend, _stated_case(lowercase))
    elif kind.family in ("albert", "xlm-roberta") and isinstance(model, models.Unigram):
        kind.rebuild_unigram(backend)
    elif kind.name and kind.family == "generic" and file.with_name("config.json").is_file():
        _require_frame(backend, file)
    return backend


def _require_frame(backend: tokenizers.Tokenizer, file: Path) -> None:
    if not backend.num_special_tokens_to_add(is_pair=False):
        raise UserError(
            f"{file.name} has no post_processor that adds [CLS] and [SEP], so its model has never "
            "seen them. bert-jax always adds them."
        )


def _from_wordpiece(
    file: Path, tokens: list[str], kind: TokenizerClass, lowercase: bool | None
) -> tokenizers.Tokenizer:
    if kind.is_configured:
        return backends.from_wordpiece(tokens, kind.bert_normalizer(_stated_case(lowercase)))
    if lowercase is None:
        lowercase = _infer_lowercase(file, tokens)
    # Stripping accents would put entries such as "é" and every Hangul syllable out of reach.
    strip_accents = None if unicodedata.is_normalized("NFD", " ".join(tokens)) else False
    normalizer = normalizers.BertNormalizer(strip_accents=strip_accents, lowercase=lowercase)
    return backends.from_wordpiece(tokens, normalizer)


def _from_sentencepiece(
    file: Path, kind: TokenizerClass, lowercase: bool | None, tokens: list[str] | None = None
) -> tokenizers.Tokenizer:
    model, is_albert = file.read_bytes(), kind.family == "albert" and not tokens
    if is_albert and kind.is_configured:
        lowercase = _stated_case(lowercase)
    elif lowercase is None:
        pieces = backends.parse_sentencepiece(model).pieces
        lowercase = _infer_lowercase(file, [piece.piece for piece in pieces])
    steps = [normalizers.Lowercase()] if lowercase else []
    if is_albert:
        return backends.from_albert(model, steps, kind.config.get("keep_accents", False))
    return backends.from_sentencepiece(model, steps, tokens)


def _stated_case(lowercase: bool | None) -> bool:
    if lowercase is None:
        say(f"{CONFIG_FILE} has no do_lower_case, so text is lower-cased, as in transformers.")
    return lowercase is not False


def _infer_lowercase(file: Path, tokens: Sequence[str]) -> bool:
    text = " ".join(token for token in tokens if not _BRACKETED.fullmatch(token))
    lowercase = text == text.lower() != text.upper()
    verdict = "uncased, so text is lower-cased" if lowercase else "cased, so text keeps its case"
    say(f"The entries of {file.name} look {verdict}.")
    return lowercase


def _count_prefixed(tokens: Sequence[str], prefix: str) -> int:
    return sum(token.startswith(prefix) for token in tokens)


def _read_vocabulary(file: Path) -> list[str]:
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{file.name} is not UTF-8 text. If it is a SentencePiece model, name it *.model."
        ) from error
    # Not `splitlines`: published vocabularies hold entries such as U+2028.
    return [line.rstrip("\r") for line in text.removesuffix("\n").split("\n")]
