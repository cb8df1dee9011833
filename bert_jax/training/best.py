"""The best parameters so far by a held-out metric, and when to stop looking for better."""

import math
from dataclasses import dataclass
from typing import Any

from bert_jax.devices.sharding import to_host
from bert_jax.model.bert import Params
from bert_jax.training.regimen import Regimen


@dataclass(frozen=True)
class Best:
    metric: str | None  # None takes the latest.
    step: int = 0
    scores: dict[str, Any] | None = None
    params: Params | None = None  # on the host

    def considering(self, step: int, scores: dict[str, Any], params: Params) -> "Best":
        if self.metric and self.scores and not self._merit(scores) > self._merit(self.scores):
            return self
        return Best(self.metric, step, scores, to_host(params))

    def is_stale(self, step: int, regimen: Regimen) -> bool:
        """Whether `train.patience` evaluations have passed without a better score."""
        if not (regimen.patience and self.scores):
            return False
        return step - self.step >= regimen.patience * regimen.eval_every

    def _merit(self, scores: dict[str, Any]) -> tuple[float, float]:
        """An undefined score, as a constant's correlation is, ranks last. Ties go by loss."""
        name = str(self.metric)
        if name not in scores:
            return -math.inf, -scores["loss"]
        return -scores[name] if lower_is_better(name) else scores[name], -scores["loss"]


def lower_is_better(metric: str) -> bool:
    return metric.endswith(("loss", "rmse"))
