"""One interface over every kind of vocabulary, run by the `tokenizers` library."""

import copy
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from tokenizers import Encoding, models, normalizers

from bert_jax.text import special_tokens
from bert_jax.text.conventions import Conventions
from bert_jax.text.cutting import cut_long

WORD_START = "▁"
TOKENIZER_FILE = "tokenizer.json"
CONFIG_FILE = "tokenizer_config.json"
VOCAB_FILE = "vocab.txt"
SENTENCEPIECE_FILE = "spiece.model"

_LONGEST = 1_000_000  # characters at once: `tokenizers` takes up to 500 bytes for each

# Tells normalisers and word splitters apart: case, accents, jamo, width, Hanja, quotes, controls.
_PROBE = "Ab É e\u0301 한 \u1112\u1161\u11ab ㅋㅋ Ａ１ 漢字 ``a'' 3.0,b-c\x07\u200b\td  e"


class Tokenizer:
    """Turns text into ids. It never pads or truncates, and text never yields [SEP] or its like."""

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        sentencepiece_model: bytes | None = None,
        conventions: Conventions | None = None,
    ) -> None:
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True
        self._backend = backend
        self._sentencepiece_model = sentencepiece_model
        conventions = conventions or Conventions()
        roles = special_tokens.register(backend, conventions.roles)
        if not backend.num_special_tokens_to_add(is_pair=False):
            backend.post_processor = special_tokens.bert_frame(backend, roles)
        self.conventions = replace(conventions, roles=roles)
        # The added special tokens that stay whole in a text.
        self.markers = [] if conventions.splits_markers else special_tokens.markers(backend, roles)

        self.mask_token: str = roles["mask"]
        added = backend.get_added_tokens_decoder()
        special = {token.content: i for i, token in added.items() if token.special}
        ids = {role: special[token] for role, token in roles.items()}
        self.pad_id: int = ids["pad"]
        self.unk_id: int = ids["unk"]
        self.cls_id: int = ids["cls"]
        self.sep_id: int = ids["sep"]
        self.mask_id: int = ids["mask"]
        self.special_ids: tuple[int, ...] = tuple(sorted(special.values()))
        self.lowercase: bool = self.normalize("A") == self.normalize("a")

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled backend forgets `encode_special_tokens`, so unpickling runs `__init__`.
        return Tokenizer, (self._backend, self._sentencepiece_model, self.conventions)

    def with_conventions(self, **changes: Any) -> "Tokenizer":
        conventions = replace(self.conventions, **changes)
        return self._with_same_tokens(self._backend, conventions)

    def with_bert_frame(self) -> "Tokenizer":
        """Training frames every text as BERT does, whatever the tokenizer came with."""
        if self.conventions.has_segments and self.frames_like_bert(paired=True):
            return self
        return self._reframed

    @cached_property
    def _reframed(self) -> "Tokenizer":
        backend = copy.deepcopy(self._backend)
        backend.post_processor = None
        return self._with_same_tokens(backend, replace(self.conventions, has_segments=True))

    def _with_same_tokens(
        self, backend: tokenizers.Tokenizer, conventions: Conventions
    ) -> "Tokenizer":
        """Listing a multilingual vocabulary again would take a second."""
        other = Tokenizer(backend, self._sentencepiece_model, conventions)
        other._tokens = self._tokens
        return other

    def lowercased(self) -> "Tokenizer":
        if self.lowercase:
            return self
        backend = copy.deepcopy(self._backend)
        steps = [normalizers.Lowercase(), backend.normalizer]
        backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        return Tokenizer(backend, self._sentencepiece_model, self.conventions)

    def frames_like_bert(self, paired: bool) -> bool:
        """Whether it gives [CLS] text [SEP], and then any pair and [SEP] as a second segment."""
        text = self._backend.encode("a", add_special_tokens=False).ids
        framed = self._backend.encode("a", "a" if paired else None)
        head = [self.cls_id, *text, self.sep_id]
        tail = [*text, self.sep_id] if paired else []
        segments = [0] * len(head) + [1] * len(tail)
        in_segments = framed.type_ids == segments or not self.conventions.has_segments
        return framed.ids == head + tail and in_segments

    def encode(self, text: str, pair: str | None = None, *, placeholders: bool = False) -> Encoding:
        """Encodes with [CLS] and [SEP]. With `placeholders`, the mask token is recognised."""
        return self._encoder(placeholders).encode(text, pair)

    def encode_batch(self, texts: Sequence[str], *, placeholders: bool = False) -> list[Encoding]:
        """Encodes each text without [CLS] and [SEP]."""
        return self._encoder(placeholders).encode_batch(list(texts), add_special_tokens=False)

    def encode_ids(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """All ids end to end, without [CLS] and [SEP], and how many belong to each text."""
        if max(map(len, texts), default=0) > _LONGEST:
            return self._encode_in_parts(texts)
        encodings = self._text_encoder.encode_batch_fast(list(texts), add_special_tokens=False)
        lengths = np.fromiter(map(len, encodings), np.int32, len(encodings))
        ids = chain.from_iterable(encoding.ids for encoding in encodings)
        return np.fromiter(ids, np.int32, int(lengths.sum())), lengths

    def _encode_in_parts(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        parts = [[self.encode_ids([part])[0] for part in cut_long([x], _LONGEST)] for x in texts]
        lengths = np.array([sum(map(len, ids)) for ids in parts], np.int32)
        return np.concatenate(list(chain.from_iterable(parts))), lengths

    def decode(self, ids: Iterable[int]) -> str:
        """The normalised text. [UNK] and [MASK] show; [CLS], [SEP] and [PAD] do not."""
        framing = (self.cls_id, self.sep_id, self.pad_id)
        shown = [i for i in map(int, ids) if i not in framing]
        return self._backend.decode(shown, skip_special_tokens=False)

    def id_to_token(self, id: int) -> str:
        return self._tokens[id]

    def token_to_id(self, token: str) -> int | None:
        return self._backend.token_to_id(token)

    @property
    def is_wordpiece(self) -> bool:
        return isinstance(self._backend.model, models.WordPiece)

    @property
    def is_subword(self) -> bool:
        return not isinstance(self._backend.model, models.WordLevel)

    @cached_property
    def is_characters(self) -> bool:
        return sum(len(token) > 1 for token in self._tokens) == len(self.special_ids)

    @property
    def keeps_spaces(self) -> bool:
        """Whether tokens tell where the text had spaces."""
        return self.is_subword and not self.is_wordpiece

    @property
    def vocab_size(self) -> int:
        return len(self._tokens)

    @cached_property
    def word_starts(self) -> np.ndarray:
        """For each id, whether it begins a word."""
        model = self._backend.model
        if not self.keeps_spaces:
            prefix = getattr(model, "continuing_subword_prefix", "##")
            return np.array([not token.startswith(prefix) for token in self._tokens])
        starts = np.array([token.startswith(WORD_START) for token in self._tokens])
        starts[list(self._backend.get_added_tokens_decoder())] = True
        starts[self.unk_id] = False  # An unknown word is "▁", then [UNK].
        return starts

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what determines the ids.

        The JSON form of normalisers and word splitters changes between releases of `tokenizers`,
        so they count by what they do to a probe text.
        """
        model = json.loads(self._backend.to_str())["model"]
        scores = [score for _, score in model["vocab"]] if model["type"] == "Unigram" else []
        words = self._backend.pre_tokenizer.pre_tokenize_str(self.normalize(_PROBE))
        facts = [model["type"], self._tokens, model.get("merges"), [word for word, _ in words]]
        # Scores are float32 at heart; their last float64 digit does not survive JSON.
        content = json.dumps(facts).encode() + np.array(scores, "<f4").tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    def describe(self) -> str:
        kind = type(self._backend.model).__name__.replace("WordLevel", "Whole words")
        if self.is_characters:
            kind = "Characters"
        return f"{kind}, {self.vocab_size:,} pieces, {'uncased' if self.lowercase else 'cased'}"

    def save(self, folder: str | Path, max_length: int | None = None) -> None:
        """Writes the files from which `transformers.AutoTokenizer` gives the same ids."""
        config: dict[str, Any] = {
            # BertTokenizer and AlbertTokenizer would discard most of tokenizer.json.
            "tokenizer_class": "PreTrainedTokenizerFast",
            "do_lower_case": self.lowercase,
            **self.conventions.as_config(),
        }
        if self.markers:
            config["additional_special_tokens"] = self.markers
        if max_length:
            config["model_max_length"] = max_length
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / TOKENIZER_FILE).write_bytes(self._backend.to_str().encode())
        (folder / CONFIG_FILE).write_bytes(f"{json.dumps(config, indent=2)}\n".encode())
        (folder / VOCAB_FILE).write_bytes("".join(f"{token}\n" for token in self._tokens).encode())
        if self._sentencepiece_model:
            (folder / SENTENCEPIECE_FILE).write_bytes(self._sentencepiece_model)

    @cached_property
    def _tokens(self) -> list[str]:
        tokens = {i: token for token, i in self._backend.get_vocab().items()}
        # A line repeated in vocab.txt leaves its first id without a token.
        return [tokens.get(i, f"[repeated{i}]") for i in range(max(tokens) + 1)]

    def normalize(self, text: str) -> str:
        normalizer = self._backend.normalizer
        return normalizer.normalize_str(text) if normalizer else text

    def split_words(self, text: str) -> list[tuple[str, tuple[int, int]]]:
        """The words and marks that are then cut into pieces, with where each stands in `text`."""
        words = tokenizers.PreTokenizedString(text)
        if normalizer := self._backend.normalizer:
            words.normalize(normalizer.normalize)
        self._backend.pre_tokenizer.pre_tokenize(words)
        return [(word, span) for word, span, _ in words.get_splits()]

    def _encoder(self, placeholders: bool) -> tokenizers.Tokenizer:
        return self._placeholder_encoder if placeholders else self._text_encoder

    @cached_property
    def _text_encoder(self) -> tokenizers.Tokenizer:
        if self.markers or isinstance(self._backend.model, models.Unigram):
            return special_tokens.literal_copy(self._backend, self.markers)
        return self._backend  # Other models cannot assemble a special token from its characters.

    @cached_property
    def _placeholder_encoder(self) -> tokenizers.Tokenizer:
        return special_tokens.literal_copy(self._backend, self.markers, self.mask_token)
