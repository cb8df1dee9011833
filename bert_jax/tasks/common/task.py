"""A task: the five parts that it is made of, and the config keys that apply to it."""

from dataclasses import dataclass, field
from typing import Any

from bert_jax.tasks.common.export import Export
from bert_jax.tasks.common.head import Head
from bert_jax.tasks.common.objective import Objective
from bert_jax.tasks.common.reader import Reader
from bert_jax.tasks.common.scorer import Scorer


@dataclass(frozen=True, kw_only=True)
class Task:
    """The reader builds the head from the training data. Each other part is given that head."""

    head: type[Head]  # what is saved with the model, and how it predicts
    reader: type[Reader]  # how files become rows
    objective: type[Objective]  # the loss, the start and the default settings
    scorer: type[Scorer]  # the metrics of a held-out split
    export: type[Export]  # the files that other libraries open

    keys: tuple[str, ...]  # that it uses, of the config keys that not all tasks use
    fixed: dict[str, Any] = field(default_factory=dict)  # what it does in place of other keys
    counts_words: bool = False  # whether `vocab.min_count` applies to any vocabulary

    @property
    def name(self) -> str:
        return self.head.name
