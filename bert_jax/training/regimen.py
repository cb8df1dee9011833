"""How a run trains, once nothing is left open."""

from dataclasses import dataclass

from bert_jax.config import TrainSettings
from bert_jax.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Regimen(TrainSettings):
    """The `train.*` keys after the task has chosen. A `None` that remains means "do not"."""

    batch_size: int
    steps: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    layer_decay: float = 1.0
    dropout: bool
    attention_dropout: bool
    eval_every: int

    def __post_init__(self) -> None:
        if self._warmup_steps >= self.steps:
            raise UserError(
                f"train.warmup is {self._warmup_steps:,} steps, and the run has only "
                f"{self.steps:,}. Give it as a share of the run, such as 0.1."
            )

    def rate_after(self, done: int) -> float:
        """Linear up, then linear down. Neither the first step nor the last is wasted at zero."""
        steps, warmup = self.steps, self._warmup_steps
        return self.learning_rate * min(
            (done + 1) / (warmup + 1), (steps - done) / (steps - warmup)
        )

    @property
    def _warmup_steps(self) -> int:
        return int(self.warmup * self.steps if self.warmup < 1 else self.warmup)
