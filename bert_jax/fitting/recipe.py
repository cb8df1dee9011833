"""Which recipe a fine-tune follows. It decides how the data is split, so it is settled first."""

from typing import Any

from bert_jax.config import FORMER_DEFAULTS, Settings, flatten
from bert_jax.saved.workdir import Workdir
from bert_jax.system.storage import optional_json
from bert_jax.tasks import task_named

_KEPT = "train.recipe", "train.trial", "head.pooling"


def with_recipe(settings: Settings, folder: Workdir | None = None) -> Settings:
    """A run that has begun keeps its own."""
    if "train.recipe" not in task_named(settings.task).keys:
        return settings
    chosen: dict[str, Any] = {}
    if folder and folder.has_trained:
        stored = FORMER_DEFAULTS | flatten(optional_json(folder.config))
        chosen = {key: stored[key] for key in _KEPT}
    elif settings.init_from:
        train = settings.train
        is_choosing = train.patience or train.eval_every or train.recipe == "plain"
        chosen = {"train.recipe": "quick", "train.trial": not is_choosing}
    return settings.with_defaults(chosen)
