"""One file a task. Nothing outside this package knows a task by name."""

from bert_jax.config import unknown
from bert_jax.tasks.pretrain import Pretrain
from bert_jax.tasks.protocol import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Pretrain,)}


def task_type(name: str) -> type[Task]:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]
