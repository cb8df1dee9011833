"""One token for each character, in any vocabulary."""

import unicodedata

from bert_jax.text.tokenizer import WORD_START, Tokenizer


def marks(tokenizer: Tokenizer) -> tuple[str, str]:
    """What precedes a piece inside a word, and at its start."""
    return ("##", "") if tokenizer.is_wordpiece else ("", WORD_START)


def character_id(tokenizer: Tokenizer, character: str, starts_word: bool) -> int:
    """The form that suits its place if the vocabulary has it, else the other, else [UNK]."""
    # `tokenizers` rejects lone surrogates; a mark that no letter absorbs says nothing of words.
    letter = unicodedata.normalize("NFC", character)[0].encode(errors="ignore").decode()
    piece = tokenizer.normalize(letter).strip()[:1]
    forms = marks(tokenizer)[:: -1 if starts_word else 1]
    ids = (tokenizer.token_to_id(mark + piece) for mark in forms if piece)
    return next((found for found in ids if found is not None), tokenizer.unk_id)
