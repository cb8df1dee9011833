"""Writing a target text for a source, with BERT as both encoder and decoder, as in UniLM."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch, Examples, Outputs
from bert_jax.config import Beams, Count, Keep, Settings, convert
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.decoding import Search
from bert_jax.model.encoder import Tokens
from bert_jax.model.kernels.attention import Mask
from bert_jax.model.layers import take_positions
from bert_jax.model.noise import RowKeys
from bert_jax.readers.inputs import Input
from bert_jax.rows.packing import PREDICTIONS, ranges
from bert_jax.rows.shards import Shards
from bert_jax.rows.truncation import encode_inputs
from bert_jax.system.console import say
from bert_jax.tasks.cards import torch_lines
from bert_jax.tasks.common.baselines import figures
from bert_jax.tasks.common.export import Export
from bert_jax.tasks.common.fine_tuning import fine_tuning_defaults
from bert_jax.tasks.common.head import Features, Head
from bert_jax.tasks.common.keys import LABELLED
from bert_jax.tasks.common.labelled import LabelledReader, Legend
from bert_jax.tasks.common.metrics import text_metrics
from bert_jax.tasks.common.objective import EncoderObjective, Outcome, Tally
from bert_jax.tasks.common.scorer import Mistake, Scorer
from bert_jax.tasks.common.sentence import LENGTHS
from bert_jax.tasks.common.task import Task
from bert_jax.text.joining import join, learn_joints

_JOINT_EXAMPLES = 20_000


@dataclass(frozen=True)
class Writer(Head):
    """`[CLS] source [SEP] target [SEP]`, in which each target token is predicted at the one before.

    `max_length` holds for the source and the target each.
    """

    name = "generate"
    form = "mapping"

    keep: Keep = "head"
    max_tokens: int = 127  # of an output, with its [SEP]
    beams: int = 1
    joints: tuple[str, ...] = ()

    @property
    def steps(self) -> int:
        return min(self.max_tokens, self.max_length - 1)

    def featurize(self, inputs: Sequence[Input]) -> Features:
        self.require_pairs(inputs)
        sources, cut = encode_inputs(inputs, self.tokenizer, self.max_length, self.keep)
        ids, first = sources.ids, sources.lengths
        if inputs[0].label is None:
            return Features(Examples(ids, first, first, {}, {}), cut=cut)
        written, sizes = self.tokenizer.encode_ids(_targets(inputs))
        kept = sizes.clip(max=self.max_length - 2)
        written = written[ranges(sizes.cumsum() - sizes, kept)]
        written = np.insert(written, kept.cumsum(), self.tokenizer.sep_id)
        ids = np.insert(ids, np.repeat(first.cumsum(), kept + 1), written)
        examples = Examples(ids, first + kept + 1, first, {}, {PREDICTIONS: kept + 1})
        return Features(examples, cut=cut | (sizes > kept))

    def infer(self, bert: Bert, batch: Batch) -> Outputs:
        tokenizer, ids = self.tokenizer, np.arange(bert.config.vocab_size)
        allowed = (ids < tokenizer.vocab_size) & ~np.isin(ids, tokenizer.special_ids)
        allowed[tokenizer.sep_id] = True
        search = Search(self.beams, self.steps, tokenizer.sep_id, allowed)
        return Outputs({}, search(bert, batch, left_to_right(batch)))

    def use_every_part(self, bert: Bert, batch: Batch) -> Array:
        return bert.masked_lm.logits(bert.encoder(batch)[-1], bert.token_table)

    def predictor(self, config: ModelConfig, **options: Any) -> Self:
        beams = convert("beams", options.pop("beams", self.beams), Beams)
        most = convert("max_tokens", options.pop("max_tokens", self.steps), Count)
        super().predictor(config, **options)
        if most >= self.max_length:
            raise UserError(f"max_tokens is {most}. This model writes up to {self.max_length - 1}.")
        return replace(self, beams=beams, max_tokens=most)

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        end, found = self.tokenizer.sep_id, outputs.per_example
        return [
            {"text": text, "score": score, "ended": ended}
            for text, score, ended in zip(
                self.texts(outputs),
                np.exp(found["score"]).tolist(),
                (found["ids"][:, -1] == end).tolist(),
                strict=True,
            )
        ]

    def texts(self, outputs: Outputs) -> list[str]:
        end, joints = self.tokenizer.sep_id, set(self.joints)
        rows = outputs.per_example["ids"]
        return [join(ids[ids != end].tolist(), self.tokenizer, joints) for ids in rows]


class GenerateReader(LabelledReader[Writer]):
    head_type = Writer
    lengths = LENGTHS

    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> Writer:
        targets, tokenizer = _targets(inputs), self.head.tokenizer
        if tokenizer.lowercase and any(text != text.lower() for text in targets):
            say("The tokenizer is uncased, so outputs will lack the capitals that scores expect.")
        return replace(
            self.head,
            keep=settings.data.keep,
            max_tokens=int(tokenizer.encode_ids(targets)[1].max(initial=0) * 1.25) + 2,
            joints=learn_joints(targets[:: len(targets) // _JOINT_EXAMPLES + 1], tokenizer),
        )

    @classmethod
    def texts(cls, item: Input) -> Iterable[str]:
        return [*super().texts(item), *(item.label or ())]

    def lacks_label(self, item: Input) -> bool:
        return not any(item.label or ())


@dataclass(frozen=True)
class GenerateObjective(EncoderObjective[Writer]):
    slots: int = 0  # for a row's predictions

    @classmethod
    def create(cls, head: Writer, settings: Settings, train: Shards) -> Self:
        if settings.train.attention == "splash":
            raise UserError("train.attention=splash cannot hide a target's later tokens. Use auto.")
        return cls(replace(head, beams=settings.head.beams))

    def for_split(self, shards: Shards) -> Self:
        return replace(self, slots=shards.audit.get(f"most_{PREDICTIONS}", 0))

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        """An encoder has more to unlearn here than for a classifier."""
        usual = fine_tuning_defaults(settings, config, audit)
        rate = usual["train.learning_rate"] * (3 if settings.init_from else 1)
        return usual | {"train.learning_rate": float(f"{rate:.2g}")}

    @property
    def predicted_share(self) -> float:
        return 0.5

    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        used, places = jax.lax.top_k(batch.type_ids.astype(jnp.int32), self.slots)
        before = (places - 1).clip(0)
        states = bert.encoder(left_to_right(batch), keys if training else None, before)[-1]
        wanted = take_positions(batch.ids, places)
        losses, right = bert.masked_lm.loss(states, bert.token_table, wanted)
        return Outcome(
            {"loss": Tally.of(losses, used)},
            {"token_accuracy": Tally.of(right, used)},
            None if training else self.head.infer(bert, batch),
        )


class GenerateScorer(Scorer[Writer]):
    metrics = ("token_accuracy", "exact_match", "rouge_l", "chrf")
    libraries = ("rouge_score.rouge_scorer", "sacrebleu")

    @classmethod
    def usual_metric(cls, head: Writer) -> str:
        return "chrf"

    def predicted(self, outputs: Outputs) -> list[str]:
        return self.head.texts(outputs)

    def score(self, texts: list[str]) -> dict[str, Any]:
        return text_metrics(_targets(self.inputs), texts) | {"copying": dict(self._copying)}

    @cached_property
    def _copying(self) -> dict[str, float]:
        return figures(text_metrics(_targets(self.inputs), [item.text for item in self.inputs]))

    def mistakes(self, texts: list[str]) -> Iterable[Mistake]:
        """By the share of words that do not match."""
        for true, guess in zip(_targets(self.inputs), texts, strict=True):
            yield Mistake(
                1 - SequenceMatcher(None, true.split(), guess.split()).ratio(), true, guess
            )


class GenerateExport(Export[Writer]):
    def architecture(self, params: Params) -> str:
        return "ForMaskedLM"

    def usage(self, config: ModelConfig) -> str:
        head = self.head
        source = "text_pair" in head.columns, head.max_length, head.keep
        return torch_lines.generating(head.tokenizer, *source, head.steps, head.beams, head.joints)


TASK = Task(
    head=Writer,
    reader=GenerateReader,
    objective=GenerateObjective,
    scorer=GenerateScorer,
    export=GenerateExport,
    keys=(*LABELLED, "data.text_pair", "data.keep", "head.beams"),
)


def left_to_right(batch: Batch) -> Tokens:
    """The source sees itself, and a target token also those up to itself.

    The target's positions start again at 1, so that what stays in place is easy to copy.
    """
    turns = (batch.positions - batch.per_token(batch.first_lengths) + 1) * batch.type_ids
    positions = jnp.where(batch.type_ids, turns, batch.positions)
    sequences = batch.sequence_ids
    return Tokens(batch.ids, positions, batch.type_ids, Mask(sequences, sequences, turns, turns))


def _targets(inputs: Sequence[Input]) -> list[str]:
    return ["".join(item.label or ()) for item in inputs]
