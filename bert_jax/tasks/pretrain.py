"""Masked language modelling, with next-sentence or sentence-order prediction."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from bert_jax.batch import Batch
from bert_jax.config import Count, DataSettings, Settings, convert
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.initial import with_usual_embeddings
from bert_jax.model.layers import take_positions
from bert_jax.model.noise import RowKeys
from bert_jax.readers.splits import data_files
from bert_jax.rows.chunks import chunked
from bert_jax.rows.google_records import example_length, is_google_records, read_google_records
from bert_jax.rows.masking import mask_tokens, stored_masks
from bert_jax.rows.pairs import NO_LABEL, RowMaker
from bert_jax.rows.shards import Chunk, Shards
from bert_jax.rows.workers import Jobs
from bert_jax.system.console import say
from bert_jax.tasks.cards import torch_lines
from bert_jax.tasks.common.export import Export
from bert_jax.tasks.common.fill_mask import FillMask
from bert_jax.tasks.common.head import Head
from bert_jax.tasks.common.keys import ENCODER
from bert_jax.tasks.common.objective import EncoderObjective, Outcome, Tally, class_losses
from bert_jax.tasks.common.reader import Source
from bert_jax.tasks.common.scorer import Scorer
from bert_jax.tasks.common.task import Task
from bert_jax.tasks.common.unlabelled import CorpusReader, Documents
from bert_jax.text.tokenizer import Tokenizer

_SCORED_RATE = 0.15  # Held-out losses compare between runs, however each masks in training.
_EPOCHS_WITHOUT_DROPOUT = 5  # Until text has come this often, dropout only slows learning.
_MOST_EPOCHS = 15  # A small corpus is only memorised after that.


@dataclass(frozen=True)
class LanguageModel(Head):
    name = "pretrain"

    sentence_task: str = "nsp"
    mask_rate: float = 0.15
    whole_word: bool = False
    long_vectors: bool = False  # from the counted start, until they are exported

    def use_every_part(self, bert: Bert, batch: Batch) -> object:
        states = bert.encoder(batch)[-1]
        logits = bert.masked_lm.logits(states, bert.token_table)
        return logits, bert.next_sentence(bert.pooler(states), 2)

    @property
    def spare_parts(self) -> tuple[str, ...]:
        return ("pooler", "next_sentence") if self.sentence_task == "none" else ()

    def predictor(self, config: ModelConfig, **options: Any) -> Head:
        top_k = convert("top_k", options.pop("top_k", FillMask.top_k), Count)
        super().predictor(config, **options)
        return FillMask(self.tokenizer, config.max_position_embeddings, top_k=top_k)


class PretrainReader(CorpusReader[LanguageModel]):
    @classmethod
    def open(cls, settings: Settings, config: ModelConfig) -> Source:
        if files := _google_records(settings.data.train or "", settings.data):
            return _Records(files, settings)
        return _Text(settings, config)

    def read(self, source: str, data: DataSettings, config: ModelConfig) -> Iterable[Chunk]:
        if files := _google_records(source, data):
            length = min(example_length(files[0]), config.max_position_embeddings)
            return read_google_records(files, self.head.tokenizer, length, data.limit)
        return super().read(source, data, config)

    def rows(self, documents: Iterable[str], seed: int = 0) -> Iterable[Chunk]:
        maker = RowMaker(self.head.tokenizer, self.head.sentence_task, self.head.max_length, seed)
        return Jobs(maker, enumerate(chunked(documents)))


@dataclass(frozen=True)
class PretrainObjective(EncoderObjective[LanguageModel]):
    start = "counted"

    stored_slots: int = 0  # for rows that come with their masks

    @classmethod
    def create(cls, head: LanguageModel, settings: Settings, train: Shards) -> Self:
        if head.sentence_task != "none" and not train.audit["paired"]:
            say("The documents yield no sentence pairs, so the sentence task is off.")
            head = replace(head, sentence_task="none")
        is_masked = "most_masked" in train.audit
        if is_masked and (settings.data.mask_rate is not None or settings.data.whole_word):
            raise UserError(
                "These records come with their masks. Unset data.mask_rate and data.whole_word."
            )
        if settings.data.mask_rate == 0:
            raise UserError("data.mask_rate is 0, which leaves nothing to learn. BERT's is 0.15.")
        head = replace(
            head,
            mask_rate=settings.data.mask_rate or LanguageModel.mask_rate,
            whole_word=settings.data.whole_word,
            long_vectors=settings.train.start == "counted",
        )
        return cls(head)

    def for_split(self, shards: Shards) -> Self:
        return replace(self, stored_slots=shards.audit.get("most_masked", 0))

    @property
    def predicted_share(self) -> float:
        return self.head.mask_rate

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        """A wider model takes larger batches, more steps and a lower rate than the tiny one."""
        growth = max(1, config.hidden_size / 128)
        batch_tokens = min(2048 * growth**2, 65_536, max(2048, audit["tokens"] / 200))
        rate, steps, epochs = 2e-3 / growth, round(10_000 * growth**2), _MOST_EPOCHS
        if settings.init_from:
            batch_tokens, rate, epochs = min(batch_tokens, 8192), 5e-5, 3
        batch_size = max(1, round(batch_tokens * audit["examples"] / audit["tokens"]))
        train = settings.train
        per_epoch = audit["examples"] / (train.batch_size or batch_size)
        length = {"train.steps": steps} if steps < epochs * per_epoch else {"train.epochs": epochs}
        passes = train.epochs or (train.steps or min(steps, epochs * per_epoch)) / per_epoch
        asked = settings.model.get("hidden_dropout_prob") or config.attention_probs_dropout_prob
        given = settings.init_from or settings.model_config
        return length | {
            "train.learning_rate": rate,
            "train.batch_size": batch_size,
            "train.dropout": bool(asked or given) or passes > _EPOCHS_WITHOUT_DROPOUT,
        }

    def initialize(self, params: Params, settings: Settings, train: Shards) -> None:
        if settings.train.start != "random":
            bias = params["masked_lm"]["bias"]
            bias[:] = _log_unigram(train, self.head.tokenizer, len(bias))

    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        head = self.head
        if self.stored_slots:
            masked = stored_masks(batch, self.stored_slots)
        else:
            rate = head.mask_rate if training else _SCORED_RATE
            masked = mask_tokens(batch, keys.fold(0), head.tokenizer, rate, head.whole_word)
        pairing = head.sentence_task != "none"
        read = jnp.hstack([masked.positions, batch.starts]) if pairing else masked.positions
        states = bert.encoder(masked.batch, keys.fold(1) if training else None, read)[-1]
        token_states, first_states = jnp.split(states, [masked.positions.shape[1]], axis=1)

        loss, right = bert.masked_lm.loss(token_states, bert.token_table, masked.targets)
        hidden = take_positions(masked.batch.ids, masked.positions) == head.tokenizer.mask_id
        losses = {"masked_lm_loss": Tally.of(loss, masked.used)}
        measures = {
            "masked_lm_accuracy": Tally.of(right, masked.used),
            "mask_token_loss": Tally.of(loss, masked.used & hidden),
        }
        if pairing:
            labels = batch.example_labels["next_sentence"].astype(jnp.int32)
            labelled = (batch.lengths > 0) & (labels != NO_LABEL)
            logits = bert.next_sentence(bert.pooler(first_states), 2)
            loss = class_losses(logits, labels.clip(0))
            losses["next_sentence_loss"] = Tally.of(loss, labelled)
            measures["next_sentence_accuracy"] = Tally.of(logits.argmax(-1) == labels, labelled)
        return Outcome(losses, measures)


class PretrainScorer(Scorer[LanguageModel]):
    metrics = (
        "masked_lm_loss",
        "masked_lm_accuracy",
        "mask_token_loss",
        "next_sentence_loss",
        "next_sentence_accuracy",
    )

    @classmethod
    def usual_metric(cls, head: LanguageModel) -> str:
        return "masked_lm_loss"

    @classmethod
    def undefined_metrics(cls, head: LanguageModel) -> tuple[str, ...]:
        of_pairs = "next_sentence_loss", "next_sentence_accuracy"
        return of_pairs if head.sentence_task == "none" else ()

    def baselines(self, train: Shards) -> dict[str, float]:
        counts = _text_counts(self.shards, self.head.tokenizer)
        log_shares = _log_unigram(train, self.head.tokenizer, len(counts))
        return {"unigram_loss": float(-(counts * log_shares).sum() / max(1, counts.sum()))}


class PretrainExport(Export[LanguageModel]):
    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Head | None:
        if "masked_lm" not in params:
            return None
        sentence_task = _own_sentence_task(config) if "next_sentence" in params else "none"
        return LanguageModel(tokenizer, _usual_length(config), sentence_task=sentence_task)

    def folded(self, params: Params) -> tuple[LanguageModel, Params]:
        shortened = with_usual_embeddings(params) if self.head.long_vectors else params
        return replace(self.head, long_vectors=False), shortened

    def architecture(self, params: Params) -> str:
        return "ForPreTraining" if "next_sentence" in params else "ForMaskedLM"

    def usage(self, config: ModelConfig) -> str:
        room = config.max_position_embeddings - 2
        return torch_lines.filling(self.head.tokenizer, room, FillMask.top_k)


TASK = Task(
    head=LanguageModel,
    reader=PretrainReader,
    objective=PretrainObjective,
    scorer=PretrainScorer,
    export=PretrainExport,
    keys=(*ENCODER, "data.layout", "data.mask_rate", "data.whole_word", "data.sentence_task"),
)


class _Text(Documents):
    def reader(self, tokenizer: Tokenizer) -> PretrainReader:
        length = self.data.max_length or _usual_length(self.config)
        sentence_task = self.data.sentence_task or _own_sentence_task(self.config)
        return PretrainReader(LanguageModel(tokenizer, length, self.columns, sentence_task))


class _Records(Source):
    """Records from Google's script, which settled their length, pairs and masks."""

    def __init__(self, files: list[Path], settings: Settings) -> None:
        self.files, self.data, self.length = files, settings.data, example_length(files[0])
        if self.data.max_length not in (None, self.length) or self.data.sentence_task == "sop":
            raise UserError(
                f"{files[0]} holds next-sentence pairs of {self.length} tokens. "
                "Unset data.max_length and data.sentence_task."
            )
        say(f"Corpus: {len(files):,} files of create_pretraining_data.py, with their own masks")
        if not self.data.eval:
            say("They repeat documents without marking them, so none is held out. Give data.eval.")

    def own_tokenizer(self) -> Path:
        if not (path := self.files[0].with_name("vocab.txt")).is_file():
            raise UserError(f"{self.files[0]} holds only ids. Give its vocab.txt as the tokenizer.")
        return path

    def sample(self) -> list[str]:
        return []

    def featurize(self, tokenizer: Tokenizer) -> tuple[Head, dict[str, Iterable[Chunk]]]:
        next(read_google_records(self.files, tokenizer, self.length, 100))  # checks the ids
        head = LanguageModel(tokenizer, self.length, sentence_task=self.data.sentence_task or "nsp")
        return head, {
            "train": read_google_records(self.files, tokenizer, self.length, self.data.limit)
        }


def _google_records(source: str, data: DataSettings) -> list[Path]:
    """The record files of a source, without any vocabulary or config that lies beside them."""
    return [path for path in data_files(source, data) if is_google_records(path)]


def _usual_length(config: ModelConfig) -> int:
    return min(128, config.max_position_embeddings)


def _own_sentence_task(config: ModelConfig) -> str:
    return "sop" if config.is_albert else "nsp"


def _text_counts(shards: Shards, tokenizer: Tokenizer) -> np.ndarray:
    special = np.isin(np.arange(len(shards.token_counts)), tokenizer.special_ids)
    return np.where(special, 0, shards.token_counts)


def _log_unigram(shards: Shards, tokenizer: Tokenizer, size: int) -> np.ndarray:
    counts = _text_counts(shards, tokenizer)
    smoothed = np.pad(counts, (0, size - len(counts))) + 1
    return np.log(smoothed / smoothed.sum())
