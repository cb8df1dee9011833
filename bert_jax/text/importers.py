"""Loads the tokenizers that people already have. No code that comes with them ever runs."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import models, normalizers

from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.hub import local_folder
from bert_jax.storage import as_path, on_disk, optional_json
from bert_jax.text import backends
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
    "added_tokens.json",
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
    config = optional_json(file.with_name(CONFIG_FILE))
    if file.suffix == ".json":
        return _from_json(file, config)
    lowercase = config.get("do_lower_case", lowercase)
    if file.suffix == ".model":
        return _from_sentencepiece(file, config, lowercase)

    tokens = _read_vocabulary(file)
    if _count_prefixed(tokens, WORD_START) <= _count_prefixed(tokens, "##"):
        return _from_wordpiece(file, tokens, config, lowercase)
    if model := _sentencepiece_file(file.parent):  # KoBERT's layout.
        return _from_sentencepiece(model, config, lowercase, tokens)
    raise UserError(
        f"{file.name} holds SentencePiece pieces ({WORD_START}), which only their model can "
        "apply. Put its .model file in the same folder."
    )


def _from_json(file: Path, config: dict[str, Any]) -> Tokenizer:
    try:
        with on_disk(file) as local:
            backend = tokenizers.Tokenizer.from_file(str(local))
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise UserError(f"{file.name} is damaged, or not a tokenizer ({error}).") from error
    is_wordpiece = isinstance(backend.model, models.WordPiece)
    if not isinstance(
        backend.model, models.WordPiece | models.WordLevel
    ) and "Metaspace" not in str(backend.pre_tokenizer):
        raise UserError("It is neither WordPiece nor SentencePiece, the kinds that BERT uses.")
    # Where the two files disagree, transformers' BertTokenizer follows the config.
    uses_config = config.get("tokenizer_class", "Bert").startswith("Bert")
    if uses_config and isinstance(backend.normalizer, normalizers.BertNormalizer):
        lowercase = config.get("do_lower_case", backend.normalizer.lowercase)
        backend.normalizer = _bert_normalizer(config, lowercase)
    model = file.with_name(SENTENCEPIECE_FILE)
    return Tokenizer(backend, model.read_bytes() if model.is_file() and not is_wordpiece else None)


def _from_wordpiece(
    file: Path, tokens: list[str], config: dict[str, Any], lowercase: bool | None
) -> Tokenizer:
    if lowercase is None:
        lowercase = _infer_lowercase(file, tokens)
    if not config and not unicodedata.is_normalized("NFD", " ".join(tokens)):
        # Stripping accents would put entries such as "é" and every Hangul syllable out of reach.
        config = {"strip_accents": False}
    backend = backends.from_wordpiece(tokens, _bert_normalizer(config, lowercase))
    _add_extra_tokens(backend, file.parent, config)
    return Tokenizer(backend)


def _bert_normalizer(config: dict[str, Any], lowercase: bool) -> normalizers.Normalizer:
    return normalizers.BertNormalizer(
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        strip_accents=config.get("strip_accents"),
        lowercase=lowercase,
    )


def _from_sentencepiece(
    file: Path, config: dict[str, Any], lowercase: bool | None, tokens: list[str] | None = None
) -> Tokenizer:
    model = file.read_bytes()
    if lowercase is None:
        pieces = backends.parse_sentencepiece(model).pieces
        lowercase = _infer_lowercase(file, [piece.piece for piece in pieces])
    steps = [normalizers.Lowercase()] if lowercase else []
    if not tokens and optional_json(file.with_name("config.json")).get("model_type") == "albert":
        backend = backends.from_albert(model, steps, config.get("keep_accents", False))
    else:
        backend = backends.from_sentencepiece(model, steps, tokens)
    _add_extra_tokens(backend, file.parent, config)
    return Tokenizer(backend, model)


def _add_extra_tokens(backend: tokenizers.Tokenizer, folder: Path, config: dict[str, Any]) -> None:
    """Appends the tokens that `add_tokens` in transformers keeps outside the vocabulary."""
    listed = optional_json(folder / "added_tokens.json")
    extra = {i: {"content": token} for token, i in listed.items()}
    extra |= {int(i): token for i, token in config.get("added_tokens_decoder", {}).items()}
    backend.add_tokens([tokenizers.AddedToken(**extra[i]) for i in sorted(extra)])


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
