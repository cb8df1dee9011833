"""The default settings of a run on labelled data."""

import math
from typing import Any

from bert_jax.config import Settings
from bert_jax.model.config import ModelConfig

BATCH_SIZE = 32
_FEWEST_STEPS, _MOST_EPOCHS = 60, 4
_DEEP = 6  # With fewer layers, all of a model must learn.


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


def quick_defaults(
    settings: Settings,
    config: ModelConfig,
    audit: dict,
    epochs: float = 1,
    batch_size: int = BATCH_SIZE,
) -> dict[str, Any]:
    """A short run at a high rate, which a fitted head makes possible.

    A rate that the user sets was chosen for the usual length, and for all layers.
    """
    train, depth = settings.train, config.num_hidden_layers
    plain = fine_tuning_defaults(settings, config, audit)
    if train.learning_rate is not None or config.is_albert:  # whose shared layer needs a low rate
        return plain
    steps_per_epoch = audit["examples"] / (train.batch_size or batch_size)
    epochs = min(max(epochs, math.ceil(_FEWEST_STEPS / steps_per_epoch)), _MOST_EPOCHS)
    steps = train.steps or (train.epochs or epochs) * steps_per_epoch
    rate = min(1e-3, 4e-3 / depth * min(1, 768 / config.hidden_size)) * min(1, 200 / steps) ** 0.25
    is_long = steps > (_MOST_EPOCHS + 0.5) * steps_per_epoch
    # While the rate falls, the last step is nearly always the best.
    fewest_between = 0 if train.patience else 1000
    defaults = {
        "train.batch_size": batch_size,
        "train.epochs": epochs,
        "train.learning_rate": float(f"{rate:.2g}"),
        "train.dropout": is_long or _asks_for_dropout(settings),
        "train.eval_every": max(fewest_between, plain["train.eval_every"]),
    }
    if depth >= _DEEP and train.freeze != "encoder":
        defaults |= {
            "train.freeze": str(depth // 3),
            "train.layer_decay": round(0.25 ** (1 / depth), 2),
        }
    return defaults


def _asks_for_dropout(settings: Settings) -> bool:
    rates = (
        settings.model.get(key) for key in ("hidden_dropout_prob", "attention_probs_dropout_prob")
    )
    return bool(settings.train.attention_dropout or any(rates))
