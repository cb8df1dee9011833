"""Extractive question answering: where in its context a question's answer starts and ends."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bert_jax.batch import Batch, Outputs
from bert_jax.config import Settings
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert, Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.layers import take_positions
from bert_jax.model.noise import RowKeys
from bert_jax.readers.inputs import Input, require_alignable
from bert_jax.rows.packing import frame
from bert_jax.rows.windows import windows
from bert_jax.tasks.cards import torch_lines
from bert_jax.tasks.common.export import Export
from bert_jax.tasks.common.fine_tuning import fine_tuning_defaults, quick_defaults
from bert_jax.tasks.common.head import Features, Head
from bert_jax.tasks.common.keys import FINE_TUNING
from bert_jax.tasks.common.labelled import LabelledReader, Legend
from bert_jax.tasks.common.metrics import answer_metrics, answer_scores
from bert_jax.tasks.common.objective import EncoderObjective, Outcome, Tally
from bert_jax.tasks.common.scorer import Mistake, Scorer
from bert_jax.tasks.common.task import Task
from bert_jax.text.tokenizer import Tokenizer

_LENGTH, _QUESTION_TOKENS, _ANSWER_TOKENS = 384, 64, 30
_OVERLAP = 0.4


class _Window(NamedTuple):
    owner: int
    offsets: np.ndarray  # [tokens, 2]: the characters of its part of the context


@dataclass(frozen=True)
class Answerer(Head):
    """A window that lacks the answer points at its [CLS]."""

    name = "span"
    form = "question"

    unanswerable: bool | None = None  # whether it learned to abstain; unknown for imported models
    answer_tokens: int = _ANSWER_TOKENS

    @property
    def question_tokens(self) -> int:
        return min(_QUESTION_TOKENS, (self.max_length - 3) // 2)

    def predictor(self, config: ModelConfig, **options: Any) -> Self:
        unanswerable = options.pop("unanswerable", self.unanswerable)
        super().predictor(config, **options)
        return replace(self, unanswerable=unanswerable)

    def featurize(self, inputs: Sequence[Input]) -> Features:
        require_alignable(inputs)
        if lone := next((item for item in inputs if item.pair is None), None):
            raise UserError(f"{lone.where} is one text. Give a question and its context.")
        texts = list(dict.fromkeys(item.pair or "" for item in inputs))
        encoded = {
            text: (np.array(encoding.ids, np.int32), np.array(encoding.offsets, int).reshape(-1, 2))
            for text, encoding in zip(texts, self.tokenizer.encode_batch(texts), strict=True)
        }
        contexts, offsets = zip(*(encoded[item.pair or ""] for item in inputs), strict=True)
        sizes = np.array([len(context) for context in contexts])
        questions, asked = self.tokenizer.encode_ids([item.text for item in inputs])
        kept = asked.clip(max=self.question_tokens)

        owners, spans, _ = windows(sizes, self.max_length - 3 - kept, _OVERLAP)
        first = sizes.sum() + asked.cumsum() - asked
        question_spans = np.stack([first, first + kept], axis=1)[owners]
        examples = frame(
            np.concatenate([*contexts, questions]), question_spans, spans, self.tokenizer
        )
        spans = spans - (sizes.cumsum() - sizes)[owners, None]
        if inputs[0].label is not None:
            answers = np.array(
                [_answer_tokens(*pair) for pair in zip(inputs, offsets, strict=True)]
            )[owners]
            inside = (answers[:, :1] >= spans[:, :1]) & (answers[:, 1:] < spans[:, 1:])
            places = answers - spans[:, :1] + examples.first_lengths[:, None]
            examples.example_labels["answer"] = (places * inside).astype(np.int32)
        notes = [
            _Window(owner, offsets[owner][a:b]) for owner, (a, b) in zip(owners, spans, strict=True)
        ]
        return Features(examples, notes, asked > kept)

    def logits(self, bert: Bert, batch: Batch, keys: RowKeys | None) -> Array:
        return bert.answer(bert.encoder(batch, keys)[-1], 2)

    def infer(self, bert: Bert, batch: Batch) -> Outputs:
        return self.outputs(self.logits(bert, batch, None))

    def outputs(self, logits: Array) -> Outputs:
        return Outputs({"logits": logits}, {})

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        """The span with the highest logits in any window, unless every window would abstain."""
        examples = features.examples
        parts = np.split(outputs.per_token["logits"], examples.lengths.cumsum()[:-1])
        best = [(-np.inf, 0, 0, 0.0)] * len(inputs)  # logit, start, end, probability
        silent = [(np.inf, 0, 0, 0.0)] * len(inputs)
        for (owner, offsets), logits, first in zip(
            features.notes, parts, examples.first_lengths, strict=True
        ):
            total = np.logaddexp.reduce(logits).sum()
            silent[owner] = min(
                silent[owner], (logits[0].sum(), 0, 0, np.exp(logits[0].sum() - total))
            )
            if len(offsets):
                logit, start, end = _best_span(logits[first:-1], self.answer_tokens)
                best[owner] = max(
                    best[owner], (logit, offsets[start, 0], offsets[end, 1], np.exp(logit - total))
                )
        chosen = map(max, best, silent) if self.unanswerable else best
        return [
            _answer(item.pair or "", *found[1:]) for item, found in zip(inputs, chosen, strict=True)
        ]


class SpanReader(LabelledReader[Answerer]):
    head_type = Answerer
    lengths = (_LENGTH,)

    def fitted(self, inputs: Sequence[Input], settings: Settings, legend: Legend) -> Answerer:
        answers = [item.label[0][0] for item in inputs if item.label]
        _, lengths = self.head.tokenizer.encode_ids(answers)
        if not len(lengths):
            raise UserError(
                "No question in data.train has an answer. Check the file, and data.label."
            )
        longest = max(_ANSWER_TOKENS, int(np.quantile(lengths, 0.99)))
        return replace(self.head, unanswerable=len(lengths) < len(inputs), answer_tokens=longest)

    def group(self, item: Input) -> Hashable:
        return item.pair

    def strata(self, inputs: Sequence[Input]) -> Sequence[int]:
        return [bool(item.label) for item in inputs]


@dataclass(frozen=True)
class SpanObjective(EncoderObjective[Answerer]):
    is_quick: bool = False

    def following(self, earlier: Head, config: ModelConfig, settings: Settings) -> Self:
        return replace(self, is_quick=settings.is_quick and not isinstance(earlier, Answerer))

    def defaults(self, settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
        """Matching a question with its context needs every layer, and more than one epoch."""
        if not self.is_quick:
            return fine_tuning_defaults(settings, config, audit)
        batch_size = 8 if audit["examples"] < 10_000 else 32
        defaults = quick_defaults(settings, config, audit, 2, batch_size)
        return defaults | ({"train.freeze": "embeddings"} if "train.freeze" in defaults else {})

    def forward(self, bert: Bert, batch: Batch, keys: RowKeys, training: bool) -> Outcome:
        logits = self.head.logits(bert, batch, keys if training else None)
        own = jnp.where(batch.membership[..., None], logits[:, None], -1e30)  # [R, E, L, 2]
        places = batch.starts[..., None] + batch.example_labels["answer"]
        wanted = sum(take_positions(logits[..., side], places[..., side]) for side in (0, 1))
        loss = Tally.of((jax.nn.logsumexp(own, axis=2).sum(-1) - wanted) / 2, batch.lengths > 0)
        return Outcome({"loss": loss}, {}, self.head.outputs(logits))


class SpanScorer(Scorer[Answerer]):
    metrics = ("exact_match", "f1")

    @classmethod
    def usual_metric(cls, head: Answerer) -> str:
        return "f1"

    def predicted(self, outputs: Outputs) -> list[Any]:
        head = self.head
        if head.unanswerable is None:
            head = replace(head, unanswerable=not all(item.label for item in self.inputs))
        return head.decode(self.inputs, self.features, outputs)

    def score(self, predictions: list[Any]) -> dict[str, Any]:
        answers = [found["answer"] for found in predictions]
        true = [[text for text, _ in item.label or ()] for item in self.inputs]
        return answer_metrics(true, answers, [item.pair or "" for item in self.inputs])

    def mistakes(self, predictions: list[Any]) -> Iterable[Mistake]:
        """The surer of an answer, and the less it overlaps, the worse."""
        for item, found in zip(self.inputs, predictions, strict=True):
            answers = [text for text, _ in item.label or ()]
            overlap = answer_scores([answers], [found["answer"]], [item.pair or ""])[0, 1].item()
            yield Mistake((1 - overlap) * found["score"], " | ".join(answers), found["answer"])


class SpanExport(Export[Answerer]):
    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Head | None:
        if "answer" not in params:
            return None
        return Answerer(tokenizer, min(_LENGTH, config.max_position_embeddings))

    def architecture(self, params: Params) -> str:
        return "ForQuestionAnswering"

    def usage(self, config: ModelConfig) -> str:
        head = self.head
        sizes = head.max_length, head.question_tokens, head.answer_tokens
        return torch_lines.answering(head.tokenizer, *sizes, _OVERLAP, bool(head.unanswerable))


TASK = Task(
    head=Answerer,
    reader=SpanReader,
    objective=SpanObjective,
    scorer=SpanScorer,
    export=SpanExport,
    keys=(*FINE_TUNING, "data.text_pair"),
)


def _answer_tokens(item: Input, offsets: np.ndarray) -> tuple[int, int]:
    """The first and last token of the first answer; (-1, -1) without one."""
    if not item.label:
        return -1, -1
    text, start = item.label[0]
    first = np.searchsorted(offsets[:, 1], start, side="right")
    return int(first), int(max(first, np.searchsorted(offsets[:, 0], start + len(text)) - 1))


def _best_span(logits: np.ndarray, longest: int) -> tuple[float, int, int]:
    ends = np.pad(logits[:, 1], (0, longest - 1), constant_values=-np.inf)
    sums = logits[:, :1] + np.lib.stride_tricks.sliding_window_view(ends, longest)
    start, extra = divmod(int(sums.argmax()), longest)
    return float(sums[start, extra]), start, start + extra


def _answer(context: str, start: int, end: int, probability: float) -> dict[str, Any]:
    text = context[start:end].lstrip()  # A "▁" piece may begin at its space.
    return {
        "answer": text,
        "start": int(end) - len(text),
        "end": int(end),
        "score": float(probability),
    }
