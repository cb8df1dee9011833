"""Builds `tokenizers` pipelines from WordPiece vocabularies and SentencePiece models."""

from collections.abc import Sequence
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers
from tokenizers.normalizers import Normalizer

from bert_jax.errors import UserError
from bert_jax.text.special_tokens import SPELLINGS


def from_wordpiece(tokens: Sequence[str], normalizer: Normalizer) -> tokenizers.Tokenizer:
    ids = {token: i for i, token in enumerate(tokens)}
    backend = tokenizers.Tokenizer(models.WordPiece(ids, unk_token=_spelling("unk", tokens)))
    backend.normalizer = normalizer
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece()
    return backend


def from_words(words: Sequence[str], normalizer: Normalizer) -> tokenizers.Tokenizer:
    """Punctuation stands apart, except single marks inside a word: "don't", "3.5", "영화/Noun"."""
    ids = {word: i for i, word in enumerate(words)}
    backend = tokenizers.Tokenizer(models.WordLevel(ids, unk_token=_spelling("unk", words)))
    backend.normalizer = normalizer
    pattern = tokenizers.Regex(r"\w+(?:[^\w\s]\w+)*|\S")
    backend.pre_tokenizer = pre_tokenizers.Split(pattern, "removed", invert=True)
    return backend


def from_sentencepiece(
    model: bytes, first_steps: Sequence[Normalizer] = (), tokens: Sequence[str] | None = None
) -> tokenizers.Tokenizer:
    """Splits text as `model` does, after `first_steps`. `tokens` gives the pieces other ids."""
    proto = parse_sentencepiece(model)
    tokens = tokens or _with_special_tokens([piece.piece for piece in proto.pieces])
    backend = tokenizers.Tokenizer(_subword_model(proto, tokens))

    steps = list(first_steps)
    if rules := proto.normalizer_spec.precompiled_charsmap:
        steps.append(normalizers.Precompiled(rules))
    if "nfkc" in proto.normalizer_spec.name:
        steps.append(normalizers.NFC())  # `Precompiled` alone leaves jamo uncomposed.
    backend.normalizer = normalizers.Sequence(steps)
    backend.pre_tokenizer = sentencepiece_words()
    backend.decoder = decoders.Metaspace()
    if proto.trainer_spec.byte_fallback:
        backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])

    known = set(tokens)
    pieces = [piece for piece in proto.pieces if piece.piece in known]
    backend.add_special_tokens([p.piece for p in pieces if p.type == p.CONTROL])
    if isinstance(backend.model, models.BPE):  # No merge leads to these.
        backend.add_tokens([p.piece for p in pieces if p.type == p.USER_DEFINED])
    return backend


def sentencepiece_words() -> pre_tokenizers.PreTokenizer:
    """Splitting first keeps the space before a word out of its offsets."""
    return pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])


def from_albert(
    model: bytes, first_steps: Sequence[Normalizer], keep_accents: bool
) -> tokenizers.Tokenizer:
    """Adds ALBERT's own rules to its SentencePiece model, as transformers does."""
    proto = parse_sentencepiece(model)
    for piece in proto.pieces:
        if piece.piece.endswith(",") and piece.piece[-2:-1].isdigit():
            piece.score -= 100  # Splits "2010," into a number and a comma.
    steps = [*albert_steps(keep_accents), *first_steps]
    return from_sentencepiece(proto.SerializeToString(), steps)


def albert_steps(keep_accents: bool) -> list[Normalizer]:
    steps: list[Normalizer] = [normalizers.Replace(quotes, '"') for quotes in ("``", "''")]
    return steps if keep_accents else [*steps, normalizers.NFKD(), normalizers.StripAccents()]


def parse_sentencepiece(model: bytes) -> Any:
    """The `ModelProto` in `model`, if it is of a kind that converts faithfully."""
    from google.protobuf.message import DecodeError
    from sentencepiece import sentencepiece_model_pb2

    try:
        proto = sentencepiece_model_pb2.ModelProto.FromString(model)  # type: ignore[attr-defined]
    except DecodeError:
        proto = None
    if proto is None or not proto.HasField("normalizer_spec"):
        raise UserError("The SentencePiece model is cut off or damaged. Fetch it again.")
    spec = proto.trainer_spec
    unsupported = {
        "model_type=word": spec.model_type == spec.WORD,
        "split_by_whitespace=false": not spec.split_by_whitespace,
        "treat_whitespace_as_suffix": spec.treat_whitespace_as_suffix,
        "add_dummy_prefix=false": not proto.normalizer_spec.add_dummy_prefix,
    }
    for option, is_set in unsupported.items():
        if is_set:
            raise UserError(
                f"The SentencePiece model was trained with {option}, which is not supported. "
                "Learn one with `bert-jax vocab`."
            )
    return proto


def _spelling(role: str, tokens: Sequence[str]) -> str:
    return next((token for token in SPELLINGS[role] if token in tokens), SPELLINGS[role][0])


def _with_special_tokens(pieces: list[str]) -> list[str]:
    # <s> and </s> are in most models by default, so they are not taken for [CLS] and [SEP].
    needed = [_spelling("pad", pieces), "[CLS]", "[SEP]", _spelling("mask", pieces)]
    return pieces + [token for token in needed if token not in pieces]


def _subword_model(proto: Any, tokens: Sequence[str]) -> models.Model:
    spec = proto.trainer_spec
    ids = {token: i for i, token in enumerate(tokens)}
    scores = {p.piece: p.score for p in proto.pieces if p.type == p.NORMAL and p.piece in ids}
    unknown = spec.unk_piece if spec.unk_piece in ids else _spelling("unk", tokens)
    if spec.model_type == spec.UNIGRAM:
        scored = [(token, scores.get(token, 0.0)) for token in tokens]
        return models.Unigram(scored, ids.get(unknown), spec.byte_fallback)
    # A character model is BPE without merges.
    return models.BPE(
        ids, _merges(scores), unk_token=unknown, fuse_unk=True, byte_fallback=spec.byte_fallback
    )


def _merges(scores: dict[str, float]) -> list[tuple[str, str]]:
    """SentencePiece joins any two neighbours that spell a piece, the best-scored piece first."""
    return [
        (piece[:cut], piece[cut:])
        for piece in sorted(scores, key=scores.__getitem__, reverse=True)
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in scores and piece[cut:] in scores
    ]
