"""How a run trains, once nothing is left open."""

from dataclasses import dataclass

from bert_jax.config import TrainSettings


@dataclass(frozen=True, kw_only=True)
class Regimen(TrainSettings):
    """The `train.*` keys after the task has chosen. A `None` that remains means "do not"."""

    batch_size: int
    steps: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    dropout: bool
    attention_dropout: bool
    eval_every: int
