"""Whether a tokenizer knows enough of some texts for its model to tell them apart."""

import math
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from bert_jax.errors import UserError
from bert_jax.text.tokenizer import Tokenizer

_ABSURD_SHARE = 0.2
_CHECKED_TEXTS, _CHECKED_CHARACTERS = 2000, 500


class Fit(NamedTuple):
    unknown: int = 0
    tokens: int = 0

    @classmethod
    def of(cls, tokenizer: Tokenizer, texts: Iterable[str]) -> "Fit":
        """From the starts of the first texts."""
        starts = (text[:_CHECKED_CHARACTERS] for text in islice(texts, _CHECKED_TEXTS))
        # `tokenizers` cannot take half a surrogate pair, which some heads pass through.
        valid = (text.encode(errors="ignore").decode() for text in starts)
        ids, _ = tokenizer.encode_ids([text.replace(tokenizer.mask_token, " ") for text in valid])
        return cls(int((ids == tokenizer.unk_id).sum()), len(ids))

    def plus(self, other: "Fit") -> "Fit":
        return Fit(self.unknown + other.unknown, self.tokens + other.tokens)

    @property
    def is_absurd(self) -> bool:
        """A few tokens must pass the limit by more than chance would, or all be unknown."""
        chance = 2.5 * math.sqrt(self.tokens * _ABSURD_SHARE * (1 - _ABSURD_SHARE))
        return (
            self.unknown > _ABSURD_SHARE * self.tokens + chance or 0 < self.tokens == self.unknown
        )

    def require(self, tokenizer: Tokenizer, source: str, remedy: str) -> None:
        if self.is_absurd:
            raise UserError(
                f"{self.unknown / self.tokens:.0%} of the tokens of {source} are unknown to the "
                f"tokenizer ({tokenizer.describe()}). {remedy}"
            )
