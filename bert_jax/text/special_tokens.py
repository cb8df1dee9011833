"""BERT's five special tokens: their names, and how they stay apart from text."""

import json
from collections.abc import Collection, Mapping
from itertools import chain

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers, processors

from bert_jax.errors import UserError

# Each role's spellings. Learned vocabularies take the first, and this order as ids.
SPELLINGS = {
    "pad": ("[PAD]", "<pad>"),
    "unk": ("[UNK]", "<unk>"),
    "cls": ("[CLS]", "<s>"),
    "sep": ("[SEP]", "</s>"),
    "mask": ("[MASK]", "<mask>"),
}
BERT_TOKENS = [spellings[0] for spellings in SPELLINGS.values()]


def register(backend: tokenizers.Tokenizer, named: Mapping[str, str]) -> dict[str, str]:
    """Finds each role's token, unless it is `named`, and marks it special."""
    tokens = {}
    for role, spellings in SPELLINGS.items():
        candidates = [named[role]] if role in named else spellings
        found = [token for token in candidates if backend.token_to_id(token) is not None]
        if not found:
            raise UserError(f"The vocabulary has no {candidates[0]} token, which BERT needs.")
        tokens[role] = found[0]
    backend.add_special_tokens(list(tokens.values()))
    return tokens


def bert_frame(backend: tokenizers.Tokenizer, roles: Mapping[str, str]) -> processors.PostProcessor:
    cls, sep = roles["cls"], roles["sep"]
    return processors.TemplateProcessing(
        single=f"{cls} $A {sep}",
        pair=f"{cls} $A {sep} $B:1 {sep}:1",
        special_tokens=[(token, backend.token_to_id(token)) for token in (cls, sep)],
    )


def markers(backend: tokenizers.Tokenizer, roles: Mapping[str, str]) -> list[str]:
    """The special tokens that someone added to write into texts, such as [E1]."""
    reserved = {*roles.values(), *chain.from_iterable(SPELLINGS.values())}
    added = sorted(backend.get_added_tokens_decoder().items())
    return [token.content for _, token in added if token.special and token.content not in reserved]


def literal_copy(
    backend: tokenizers.Tokenizer, whole: Collection[str], placeholder: str | None = None
) -> tokenizers.Tokenizer:
    """A copy that reads special tokens as plain text, except `whole` and `placeholder`."""
    spec = json.loads(backend.to_str())
    for token in spec["added_tokens"]:
        if token["content"] == placeholder:
            token.update(special=False, lstrip=False, rstrip=False)
        elif token["content"] in whole:
            token.update(special=False)
        elif token["special"] and spec["model"]["type"] == "Unigram":
            # Unigram matches any piece that it holds, but no space ever reaches it.
            token["content"] = f" {token['content']}"
            if token["id"] < len(spec["model"]["vocab"]):
                spec["model"]["vocab"][token["id"]][0] = token["content"]
    copy = tokenizers.Tokenizer.from_str(json.dumps(spec))
    copy.encode_special_tokens = True
    if placeholder and spec["model"]["type"] not in ("WordPiece", "WordLevel"):
        _start_words_only_at_spaces(copy)
    return copy


def _start_words_only_at_spaces(backend: tokenizers.Tokenizer) -> None:
    """Keeps "▁" out of "[MASK]." and "[MASK]은", as it was out of the words that they hide."""
    steps = [backend.normalizer] if backend.normalizer else []
    steps += [normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip(left=False)]
    backend.normalizer = normalizers.Sequence(steps)
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
