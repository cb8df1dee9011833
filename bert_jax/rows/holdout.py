"""Splitting a corpus by document, in one pass that also finds any unreadable line."""

from collections import deque
from collections.abc import Container, Iterable, Iterator

from bert_jax.errors import UserError
from bert_jax.readers.corpus import Corpus
from bert_jax.rows.chunks import chunked
from bert_jax.rows.sampling import Sample, rank, sample, vocabulary_sample
from bert_jax.system.console import say
from bert_jax.text.tokenizer import Tokenizer

HELD_OUT_SHARE = 0.05
HELD_OUT_TOKENS = 1_000_000
_CHARACTERS_PER_TOKEN = 6  # generous, so that the candidates can reach HELD_OUT_TOKENS


class SplitCorpus:
    def __init__(
        self,
        corpus: Corpus,
        limit: int | None,
        seed: int,
        hold_out: bool,
        learning: bool = True,
        sought: Container[int] = (),
    ) -> None:
        """Unless `learning` a vocabulary, the candidates for holding out are sample enough.

        Of the `sought` hashes, those of its own documents are noted as `found`.
        """
        self.found: set[int] = set()
        self._corpus = corpus
        self._limited = limited(corpus, limit, seed) if limit else None
        candidates = Sample(HELD_OUT_TOKENS * _CHARACTERS_PER_TOKEN)
        characters = 0

        def surveyed() -> Iterator[str]:
            nonlocal characters
            for document in self._documents():
                characters += len(document)
                candidates.offer(rank(document, f"held out {seed}"), document)
                if sought and hash(document) in sought:
                    self.found.add(hash(document))
                yield document

        if learning:
            vocabulary = vocabulary_sample(surveyed(), seed)
        else:  # The last documents too, in case one huge document is the only candidate.
            last = deque(surveyed(), maxlen=2)
            vocabulary = [*candidates.documents(), *last]
        ranked = list(dict.fromkeys(candidates.documents())) if hold_out else []
        self._held_out = _within(ranked, map(len, ranked), HELD_OUT_SHARE * characters)
        held = set(self._held_out)
        self.vocabulary_sample = [document for document in vocabulary if document not in held]
        if not self.vocabulary_sample:
            raise UserError(
                f"The corpus ({corpus.describe()}) is one document, so none can be held out. "
                "Give data.eval, or set data.layout=line."
            )

    def surely_trained(self) -> Iterator[str]:
        """The documents that no tokenizer would have held out."""
        held = set(self._held_out)
        return (document for document in self._documents() if document not in held)

    def split(self, tokenizer: Tokenizer) -> tuple[Iterator[str], list[str]]:
        """The training documents, read lazily, and the held-out ones."""
        lengths = (n for part in chunked(self._held_out) for n in tokenizer.encode_ids(part)[1])
        held_out = _within(self._held_out, lengths, HELD_OUT_TOKENS)
        if held_out:
            say(f"No data.eval: holding out {len(held_out):,} documents of data.train.")
        held = set(held_out)
        return (document for document in self._documents() if document not in held), held_out

    def _documents(self) -> Iterable[str]:
        return self._limited or self._corpus.documents()


def limited(corpus: Corpus, limit: int, seed: int) -> list[str]:
    return sample(corpus.documents(), f"limit {seed}", count=limit)


def _within(documents: list[str], sizes: Iterable[int], budget: float) -> list[str]:
    """The first documents that fit the budget, and at least one."""
    for count, size in enumerate(sizes):
        budget -= size
        if budget < 0:
            return documents[: max(1, count)]
    return documents
