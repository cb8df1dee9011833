"""The default settings of a run on labelled data."""

import math
from typing import Any

from bert_jax.config import Settings
from bert_jax.model.config import ModelConfig

BATCH_SIZE = 32


def fine_tuning_defaults(settings: Settings, config: ModelConfig, audit: dict) -> dict[str, Any]:
    """Narrower models take higher rates. Small data gets more epochs, to reach 500 steps."""
    train = settings.train
    steps_per_epoch = audit["examples"] / (train.batch_size or BATCH_SIZE)
    epochs = min(max(3, math.ceil(500 / steps_per_epoch)), 20)
    rate = (2e-5 if config.is_albert else 3e-5) * (768 / max(config.hidden_size, 128)) ** 1.5
    if not settings.init_from:
        rate = 0.128 / max(config.hidden_size, 128)
    steps = train.steps or (train.epochs or epochs) * steps_per_epoch
    return {
        "train.batch_size": BATCH_SIZE,
        "train.epochs": epochs,
        "train.learning_rate": float(f"{rate:.2g}"),
        "train.eval_every": max(50, math.ceil(steps / 300) * 50),
    }
