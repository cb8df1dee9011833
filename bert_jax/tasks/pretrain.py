"""Masked language modelling, with next-sentence or sentence-order prediction."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import optax

from bert_jax.batch import Batch
from bert_jax.config import DataSettings, Settings
from bert_jax.console import say
from bert_jax.data.corpus import Corpus, open_corpus
from bert_jax.data.holdout import SplitCorpus, chunked, limited
from bert_jax.data.masking import mask_tokens
from bert_jax.data.pairs import NO_LABEL, RowMaker
from bert_jax.data.shards import Chunk, Dataset
from bert_jax.data.workers import parallel_starmap
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.initial import make_position_aware
from bert_jax.model.layers import take_positions
from bert_jax.model.noise import RowKeys
from bert_jax.tasks.protocol import Outcome, Tally, Task
from bert_jax.text.tokenizer import Tokenizer

_MOST_EPOCHS = 40  # as in the paper; a small corpus is only memorised after that


@dataclass(frozen=True)
class Pretrain(Task):
    name = "pretrain"
    architecture = "ForPreTraining"

    sentence_task: str = "nsp"
    mask_rate: float = 0.15
    whole_word: bool = False
    text: str | None = None

    @classmethod
    def open(cls, settings: Settings, config: ModelConfig) -> "_Text":
        return _Text(settings, settings.data.max_length or min(128, config.max_position_embeddings))

    @classmethod
    def for_training(cls, dataset: Dataset, settings: Settings) -> Self:
        task = cls.from_details(dataset.tokenizer, dataset.details)
        if task.sentence_task != "none" and not dataset.splits["train"].audit["paired"]:
            say("The documents yield no sentence pairs, so the sentence task is off.")
            task = replace(task, sentence_task="none")
        return replace(task, mask_rate=settings.data.mask_rate, whole_word=settings.data.whole_word)

    def read(self, source: str, data: DataSettings) -> Iterable[Chunk]:
        corpus = _open(source, replace(data, text=data.text or self.text))
        return self.rows(limited(corpus, data.limit, 0) if data.limit else corpus.documents())

    def rows(self, documents: Iterable[str], seed: int = 0) -> Iterator[Chunk]:
        maker = RowMaker(self.tokenizer, self.sentence_task, self.max_length, seed)
        return parallel_starmap(maker, enumerate(chunked(documents)))

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        """A wider model takes larger batches, more steps and a lower rate than the tiny one."""
        growth = max(1, config.hidden_size / 128)
        batch_tokens = min(2048 * growth**2, 65_536, max(2048, audit["tokens"] / 200))
        rate, steps, epochs = 2e-3 / growth, round(10_000 * growth**2), _MOST_EPOCHS
        if settings.init_from:
            batch_tokens, rate, epochs = min(batch_tokens, 8192), 5e-5, 3
        batch_size = max(1, round(batch_tokens * audit["examples"] / audit["tokens"]))
        defaults = {"train.learning_rate": rate, "train.batch_size": batch_size}
        if steps * (settings.train.batch_size or batch_size) < epochs * audit["examples"]:
            return defaults | {"train.steps": steps}
        return defaults | {"train.epochs": epochs}

    def initialize(
        self, params: Params, settings: Settings, config: ModelConfig, dataset: Dataset
    ) -> None:
        if settings.train.start == "position_aware":
            make_position_aware(params["encoder"], config)
            counts = dataset.splits["train"].token_counts
            params["masked_lm"]["bias"][:] = self._log_unigram(counts, config.vocab_size)

    def label_shapes(self, batch: Batch) -> Batch:
        return batch._replace(example_labels={"next_sentence": batch.lengths})

    def baselines(self, dataset: Dataset, split: str) -> dict[str, float]:
        counts = self._text_counts(dataset.splits[split].token_counts)
        log_shares = self._log_unigram(dataset.splits["train"].token_counts, len(counts))
        return {"unigram_loss": float(-(counts * log_shares).sum() / max(1, counts.sum()))}

    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        masked = mask_tokens(batch, keys.fold(0), self.tokenizer, self.mask_rate, self.whole_word)
        # An unused sentence head still gets weights, since transformers expects them.
        pairing = self.sentence_task != "none" or bert.is_initializing()
        read = jnp.hstack([masked.positions, batch.starts]) if pairing else masked.positions
        states = bert.encoder(masked.batch, keys.fold(1) if training else None, read)[-1]
        token_states, first_states = jnp.split(states, [masked.positions.shape[1]], axis=1)

        loss, right = bert.masked_lm.loss(token_states, bert.token_table, masked.targets)
        hidden = take_positions(masked.batch.ids, masked.positions) == self.tokenizer.mask_id
        losses = {"masked_lm_loss": Tally.of(loss, masked.used)}
        measures = {
            "masked_lm_accuracy": Tally.of(right, masked.used),
            "mask_token_loss": Tally.of(loss, masked.used & hidden),
        }
        if pairing:
            labels = batch.example_labels["next_sentence"].astype(jnp.int32)
            labelled = (batch.lengths > 0) & (labels != NO_LABEL)
            logits = bert.next_sentence(bert.pooler(first_states), 2)
            loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels.clip(0))
            losses["next_sentence_loss"] = Tally.of(loss, labelled)
            measures["next_sentence_accuracy"] = Tally.of(logits.argmax(-1) == labels, labelled)
        return Outcome(losses, measures)

    def _text_counts(self, token_counts: np.ndarray) -> np.ndarray:
        special = np.isin(np.arange(len(token_counts)), self.tokenizer.special_ids)
        return np.where(special, 0, token_counts)

    def _log_unigram(self, token_counts: np.ndarray, size: int) -> np.ndarray:
        smoothed = np.pad(self._text_counts(token_counts), (0, size - len(token_counts))) + 1
        return np.log(smoothed / smoothed.sum())


class _Text:
    def __init__(self, settings: Settings, max_length: int) -> None:
        self.data, self.seed, self.max_length = settings.data, settings.train.seed, max_length
        corpus = _open(self.data.train or "", self.data)
        say(f"Corpus: {corpus.describe()}")
        self.corpus = SplitCorpus(corpus, self.data.limit, self.seed, hold_out=not self.data.eval)
        if corpus.empty_rows:
            say(f"Left out {corpus.empty_rows:,} rows without text.")

    def sample(self) -> list[str]:
        return self.corpus.vocabulary_sample

    def featurize(self, tokenizer: Tokenizer) -> tuple[Task, dict[str, Iterable[Chunk]]]:
        sentence_task = self.data.sentence_task or "nsp"
        task = Pretrain(tokenizer, self.max_length, sentence_task, text=self.data.text)
        documents, held_out = self.corpus.split(tokenizer)
        splits: dict[str, Iterable[Chunk]] = {"train": task.rows(documents, self.seed)}
        return task, splits | ({"eval": task.rows(held_out)} if held_out else {})


def _open(source: str, data: DataSettings) -> Corpus:
    return open_corpus(source, text=data.text, layout=data.layout, separator=data.separator)
