"""How a head's outputs on a held-out split become metrics and a list of mistakes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple

from bert_jax.batch import Batch, Outputs
from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Shards
from bert_jax.tasks.common.head import AnyHead, Features


class Mistake(NamedTuple):
    severity: float  # 0 for a right prediction
    expected: str
    predicted: str


class Calibrated(NamedTuple):
    """A split's outputs, once the head's probabilities have been fitted to it."""

    scorer: "Scorer"
    outputs: Outputs
    temperature: float
    loss: float


@dataclass(frozen=True)
class Scorer(Generic[AnyHead]):
    """There is one for each split, so it can keep what all evaluations of the split share."""

    metrics: ClassVar[tuple[str, ...]] = ()  # that `train.metric` may name, besides "loss"
    libraries: ClassVar[tuple[str, ...]] = ()  # slow imports, made while the step compiles

    head: AnyHead
    shards: Shards

    @classmethod
    def usual_metric(cls, head: AnyHead) -> str | None:
        """The one that chooses the best parameters. None takes the last."""
        return None

    @classmethod
    def undefined_metrics(cls, head: AnyHead) -> tuple[str, ...]:
        """Those of `metrics` that the head's data rules out."""
        return ()

    @property
    def inputs(self) -> Sequence[Input]:
        return self.shards.inputs

    @cached_property
    def features(self) -> Features:
        """Those that the rows were packed from. Records do not store them."""
        return self.shards.features or self.head.featurize(self.inputs)

    def calibrated(self, outputs: Outputs) -> Calibrated | None:
        """For a head that gives probabilities."""
        return None

    def predicted(self, outputs: Outputs) -> Any:
        """The split's outputs, decoded as far as `score` and `mistakes` both need."""
        return outputs

    def score(self, predicted: Any, /) -> dict[str, Any]:
        """Metrics that need the outputs of the whole split."""
        return {}

    def mistakes(self, predicted: Any, /) -> Iterable[Mistake]:
        """For each input, how its prediction compares with its label."""
        return ()

    def baselines(self, train: Shards) -> dict[str, float]:
        """Figures that are cheap enough to stand in every evaluation."""
        return {}

    def simple_models(self, train: Iterable[Batch]) -> dict[str, dict[str, float]]:
        """The scores of models that need no encoder, fitted to these training rows."""
        return {}
