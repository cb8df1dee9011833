"""Which GPUs a task of a Slurm step takes.

JAX gives the nth task of a node the nth GPU that it sees. That one does not exist if Slurm shows
each task only its own, and the others idle if there are fewer tasks than GPUs.
"""

import os
import re

from bert_jax.errors import UserError
from bert_jax.system.console import say


def is_step_of_several_tasks() -> bool:
    """Only `srun` sets the step's variables: a batch script alone is one process."""
    return "SLURM_STEP_NODELIST" in os.environ and int(os.environ.get("SLURM_NTASKS", "1")) > 1


def own_gpus() -> list[int] | None:
    """`local_device_ids` for JAX, which count within the GPUs that this task sees.

    An empty list takes all of them, and None leaves the choice to JAX.
    """
    tasks = _most_tasks_on_a_node()
    if os.environ.get("JAX_LOCAL_DEVICE_IDS") or not tasks:
        return None
    visible = _visible_gpus()
    if not visible:  # Slurm does not manage this cluster's GPUs, if it has any.
        return [] if tasks == 1 else None

    place = int(os.environ.get("SLURM_LOCALID", "0"))
    on_node = max(visible, int(os.environ.get("SLURM_GPUS_ON_NODE", "0")))
    asked = _gpus_per_task()
    share = min(visible, asked or max(1, on_node // tasks))
    if not asked:
        # A task that sees one GPU may be bound to it, whatever else the node has.
        if place >= on_node > 1:
            raise UserError(
                f"This node has more tasks than its {on_node} GPUs, and tasks cannot share one. "
                f"Give --ntasks-per-node={on_node} or 1."
            )
        if place == 0 and on_node > share * tasks:
            say(
                f"{tasks} tasks use only {share * tasks} of this node's {on_node} GPUs. "
                f"To use all, give --ntasks-per-node={on_node} or 1."
            )
    return [(place * share + offset) % visible for offset in range(share)]


def _most_tasks_on_a_node() -> int:
    """From a list such as "4(x2),3". The fullest node counts, as all tasks need equal shares."""
    counts = re.findall(r"(?:^|,)(\d+)", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    return max(map(int, counts), default=0)


def _visible_gpus() -> int:
    names = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES") or ""
    return len([name for name in names.split(",") if name not in ("", "-1", "NoDevFiles")])


def _gpus_per_task() -> int:
    """From `--gpus-per-task`, which may name types, as in "a100:2"."""
    counts = re.findall(r"(?:^|[,:])(\d+)(?=,|$)", os.environ.get("SLURM_GPUS_PER_TASK", ""))
    return sum(map(int, counts))
