"""One file a task. Nothing outside this package knows a task by name."""

from typing import Any

from bert_jax.config import unknown
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.tasks.classify import Classify
from bert_jax.tasks.common.head import Head
from bert_jax.tasks.common.protocol import Task
from bert_jax.tasks.generate import Generate
from bert_jax.tasks.pretrain import Pretrain
from bert_jax.tasks.regress import Regress
from bert_jax.tasks.spacing import Spacing
from bert_jax.tasks.span import Span
from bert_jax.tasks.tag import Tag
from bert_jax.tasks.word2vec import Word2Vec
from bert_jax.text.tokenizer import Tokenizer

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (Pretrain, Classify, Regress, Tag, Span, Spacing, Generate, Word2Vec)
}
_STOCK_HEADS = Span, Tag, Regress, Classify, Pretrain, Head  # which transformers has too


def task_type(name: str) -> type[Task]:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]


def saved_head(tokenizer: Tokenizer, details: dict[str, Any]) -> Head:
    kind = Head if details["task"] == Head.name else task_type(details["task"])
    return kind.from_details(tokenizer, details)


def recognize(
    tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
) -> Head:
    """The first head that a model from elsewhere turns out to have."""
    heads = (kind.recognize(tokenizer, config, values, params) for kind in _STOCK_HEADS)
    return next(filter(None, heads))
