"""The best parameters so far by a held-out metric, and when to stop looking for better."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bert_jax.config import unknown
from bert_jax.model.bert import Params
from bert_jax.training.sharding import to_host


@dataclass
class Best:
    metric: str | None  # None takes the latest.
    step: int = 0
    scores: dict[str, Any] | None = None
    params: Params | None = None  # on the host

    def consider(self, step: int, scores: dict[str, Any], params: Params) -> None:
        if not self.metric or self._merit(scores) > (
            self._merit(self.scores) if self.scores else -np.inf
        ):
            self.step, self.scores, self.params = step, scores, to_host(params)

    def _merit(self, scores: dict[str, Any]) -> float:
        name = str(self.metric)
        if not isinstance(scores.get(name), float):
            raise unknown(
                "train.metric", name, [key for key in scores if isinstance(scores[key], float)]
            )
        return -scores[name] if name.endswith(("loss", "rmse")) else scores[name]
