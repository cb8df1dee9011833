"""One file a task. Nothing outside this package knows a task by name."""

from typing import Any

from bert_jax.config import unknown
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.tasks import classify, generate, pretrain, regress, spacing, span, tag, word2vec
from bert_jax.tasks.common.export import Export
from bert_jax.tasks.common.head import BareEncoder, Head
from bert_jax.tasks.common.task import Task
from bert_jax.text.tokenizer import Tokenizer

TASKS: dict[str, Task] = {
    module.TASK.name: module.TASK
    for module in (pretrain, classify, regress, tag, span, spacing, generate, word2vec)
}
_STOCK_TASKS = "span", "tag", "regress", "classify", "pretrain"  # which transformers has too


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]


def export_of(head: Head) -> Export:
    return Export(head) if isinstance(head, BareEncoder) else TASKS[head.name].export(head)


def saved_head(tokenizer: Tokenizer, details: dict[str, Any]) -> Head:
    name = details["task"]
    kind = BareEncoder if name == BareEncoder.name else task_named(name).head
    return kind.from_details(tokenizer, details)


def recognize(
    tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
) -> Head:
    """The first head that a model from elsewhere turns out to have."""
    heads = (
        TASKS[name].export.recognize(tokenizer, config, values, params) for name in _STOCK_TASKS
    )
    return next(filter(None, heads), BareEncoder(tokenizer, config.max_position_embeddings))
