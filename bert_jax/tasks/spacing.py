"""Word spacing, learned from correctly spaced text: does each character begin a word?"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, groupby, pairwise
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np

from bert_jax.batch import Batch, Outputs
from bert_jax.config import DataSettings, Settings
from bert_jax.model.bert import Bert, Params, parameter_shapes
from bert_jax.model.config import ModelConfig
from bert_jax.model.layers import take_positions
from bert_jax.model.noise import RowKeys
from bert_jax.readers.corpus import corpus_of
from bert_jax.readers.inputs import Input
from bert_jax.rows.masking import mask_tokens
from bert_jax.rows.shards import Shards
from bert_jax.tasks.cards import torch_lines
from bert_jax.tasks.common.fine_tuning import fine_tuning_defaults
from bert_jax.tasks.common.head import Features, Head
from bert_jax.tasks.common.keys import ENCODER
from bert_jax.tasks.common.labelled import Files, LabelledReader, Legend
from bert_jax.tasks.common.metrics import spacing_metrics
from bert_jax.tasks.common.objective import EncoderObjective, Outcome, Tally
from bert_jax.tasks.common.reader import Source
from bert_jax.tasks.common.scorer import Mistake, Scorer
from bert_jax.tasks.common.task import Task
from bert_jax.tasks.common.tokenwise import (
    UNTAGGED,
    TokenExport,
    TokenHead,
    inherited_tags,
    tag_loss,
)
from bert_jax.tasks.labels.classes import Classes
from bert_jax.text.characters import character_id
from bert_jax.text.spaces import SpaceRules, Unspaced, familiar_scripts

_BEGINS, _INSIDE = 0, 1
_TRUSTED, _NOISY = ("trusted",), ("noisy",)
_CHARACTER_LOSS_SHARE = 0.05
_SCRIPT_LINES = 10_000


@dataclass(frozen=True)
class Spacer(TokenHead):
    """The model never sees a space, nor a token form that depends on one.

    Text from `data.noisy` is read as segment 1, and all other as segment 0. So the model learns
    its words without taking up its habits.
    """

    name = "spacing"
    default_size: ClassVar = {
        "num_hidden_layers": 4,
        "hidden_size": 128,
        "num_attention_heads": 4,
        "intermediate_size": 512,
        "hidden_dropout_prob": 0.0,
    }

    classes: Classes = Classes(("B", "I"))
    scripts: tuple[str, ...] = ()  # that it saw enough of
    keep_spaces: bool = False

    def predictor(self, config: ModelConfig, **options: Any) -> Self:
        keep_spaces = bool(options.pop("keep_spaces", False))
        super().predictor(config, **options)
        return replace(self, keep_spaces=keep_spaces)

    def featurize(self, inputs: Sequence[Input]) -> Features:
        unspaced = Unspaced([item.text for item in inputs])
        look_up = cache(lambda character: character_id(self.tokenizer, character, False))
        ids = np.fromiter(map(look_up, unspaced.characters), np.int32)
        tags = np.where(unspaced.starts_word, _BEGINS, _INSIDE)
        examples, owners = self.in_windows(ids, tags, unspaced.lengths)
        noisy = np.array([item.label == _NOISY for item in inputs])[owners]
        return Features(examples._replace(first_lengths=examples.first_lengths * ~noisy), unspaced)

    def outputs(self, logits: jnp.ndarray) -> Outputs:
        return Outputs({"begins": logits[..., _BEGINS] >= logits[..., _INSIDE]}, {})

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        tagged = features.examples.token_labels["tag"] != UNTAGGED
        begins = outputs.per_token["begins"][tagged]
        return features.notes.spaced(begins, self.keep_spaces, self.scripts)


class SpacingReader(LabelledReader[Spacer]):
    head_type = Spacer
    lengths = (64,)  # What decides a space lies close by, and short rows are faster.

    @classmethod
    def open(cls, settings: Settings, config: ModelConfig) -> Source:
        return _WithNoisy(cls, settings, config)

    @classmethod
    def open_inputs(cls, source: str, data: DataSettings, trained: dict[str, str]) -> Any:
        return _Lines(source, data, _TRUSTED, trained)

    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> Spacer:
        words = sum(item.text.count(" ") + 1 for item in inputs)
        counts = words, sum(len(item.text) + 1 for item in inputs) - 2 * words
        sample = inputs[:: len(inputs) // _SCRIPT_LINES + 1]
        scripts = familiar_scripts(item.text for item in sample)
        classes = replace(self.head.classes, label_counts=counts)
        return replace(self.head, classes=classes, scripts=scripts)


@dataclass(frozen=True)
class SpacingObjective(EncoderObjective[Spacer]):
    weights: tuple[float, ...] = ()  # of the tags
    mask_rate: float = 0

    @classmethod
    def create(cls, head: Spacer, settings: Settings, train: Shards) -> Self:
        weights, rate = head.classes.weights(settings.train.class_weights), settings.data.mask_rate
        usual = 0 if settings.init_from else 0.1
        return cls(head.configured(settings.head), weights, usual if rate is None else rate)

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        if settings.init_from:
            return fine_tuning_defaults(settings, config, audit)
        batch_size = min(max(32, audit["examples"] // 200), 256)
        return {
            "train.optimizer": "muon",
            "train.learning_rate": 0.512 / max(config.hidden_size, 128),
            "train.weight_decay": 0.1,
            "train.batch_size": batch_size,
            "train.epochs": 20,
        }

    @property
    def reads_whole_table(self) -> bool:
        return self.mask_rate > 0

    def parameter_shapes(self, config: ModelConfig) -> Params:
        def use_every_part(bert: Bert, batch: Batch) -> object:
            states = bert.encoder(batch)[-1]
            guesses = bert.masked_lm.logits(states, bert.token_table) if self.mask_rate else None
            return self.head.logits_of(bert, states, None), guesses

        return parameter_shapes(config, use_every_part)

    def inherited(self, part: str, earlier: Head, given: Params, fresh: Params) -> Params | None:
        return inherited_tags(self.head, part, earlier, given, fresh)

    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        if training and self.mask_rate:
            return self._with_hidden_characters(bert, batch, keys)
        logits = self.head.logits(bert, batch, keys if training else None)
        loss = tag_loss(logits, batch, self.weights if training else ())
        return Outcome({"loss": loss}, {}, self.head.outputs(logits))

    def _with_hidden_characters(self, bert: Bert, batch: Batch, keys: RowKeys) -> Outcome:
        """Hides some characters as [UNK] and guesses them, which teaches the language."""
        tokenizer = self.head.tokenizer
        masked = mask_tokens(batch, keys.fold(0), tokenizer, self.mask_rate, whole_word=False)
        ids = jnp.where(masked.batch.ids == tokenizer.mask_id, tokenizer.unk_id, masked.batch.ids)
        states = bert.encoder(batch._replace(ids=ids), keys.fold(1))[-1]
        hidden = take_positions(states, masked.positions)
        guesses, _ = bert.masked_lm.loss(hidden, bert.token_table, masked.targets)
        losses = {
            "spacing_loss": tag_loss(self.head.logits_of(bert, states, keys), batch, self.weights),
            "character_loss": Tally.of(_CHARACTER_LOSS_SHARE * guesses, masked.used),
        }
        return Outcome(losses, {})


class SpacingScorer(Scorer[Spacer]):
    metrics = ("precision", "recall", "f1", "boundary_f1", "exact_match")

    @classmethod
    def usual_metric(cls, head: Spacer) -> str:
        return "boundary_f1"

    @cached_property
    def _without_spaces(self) -> Features:
        """The same examples. Decoding must not see the true spaces, some of which it would keep."""
        bare = [item.text.replace(" ", "") for item in self.inputs]
        return self.features._replace(notes=Unspaced(bare))

    def predicted(self, outputs: Outputs) -> list[str]:
        return self.head.decode(self.inputs, self._without_spaces, outputs)

    def score(self, respaced: list[str]) -> dict[str, Any]:
        return spacing_metrics([item.text for item in self.inputs], respaced)

    def mistakes(self, respaced: list[str]) -> Iterable[Mistake]:
        """Counts the spaces that are missing or too many."""
        for item, guess in zip(self.inputs, respaced, strict=True):
            true, found = (set(accumulate(map(len, text.split()))) for text in (item.text, guess))
            shown = _differing(item.text, guess), _differing(guess, item.text)
            yield Mistake(len(true ^ found), *shown)


class SpacingExport(TokenExport[Spacer]):
    def folded(self, params: Params) -> tuple[Spacer, Params]:
        return self.head, {part: params[part] for part in params if part != "masked_lm"}

    def usage(self, config: ModelConfig) -> str:
        head = self.head
        return torch_lines.spacing(head.tokenizer, *head.window, SpaceRules.beside(head.scripts))


TASK = Task(
    head=Spacer,
    reader=SpacingReader,
    objective=SpacingObjective,
    scorer=SpacingScorer,
    export=SpacingExport,
    keys=(
        *ENCODER,
        "data.fold",
        "data.noisy",
        "data.mask_rate",
        "head.dropout",
        "train.class_weights",
    ),
)


def _differing(text: str, other: str) -> str:
    """The words that the other spacing of the same characters does not have."""
    own, theirs = (pairwise(accumulate(map(len, x.split()), initial=0)) for x in (text, other))
    shared = set(theirs)
    words = (
        word if span not in shared else "…" for word, span in zip(text.split(), own, strict=True)
    )
    return " ".join(word for word, _ in groupby(words))


class _Lines:
    """Each line of a corpus, with single spaces, as the readers of labelled files give inputs."""

    label_names = None

    def __init__(
        self, source: str, data: DataSettings, label: tuple[str], trained: dict[str, str]
    ) -> None:
        self._corpus = corpus_of(source, replace(data, layout="line"), trained)
        self._label, self.describe = label, self._corpus.describe
        self.columns = self._corpus.columns
        self.left_out: Counter[str] = Counter()  # The corpus reports its own.

    def __iter__(self) -> Iterator[Input]:
        lines = (line for document in self._corpus.documents() for line in document.split("\n"))
        return (Input(" ".join(line.split()), label=self._label) for line in lines)


class _WithNoisy(Files):
    def __init__(self, kind: type[LabelledReader], settings: Settings, config: ModelConfig) -> None:
        super().__init__(kind, settings, config)
        data = settings.data
        self.further = list(_Lines(data.noisy, data, _NOISY, {})) if data.noisy else []
