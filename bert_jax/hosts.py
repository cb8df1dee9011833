"""Several processes as one job, through `jax.distributed`. With one, nothing here does anything."""

import itertools
import os
import re
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental import multihost_utils

from bert_jax import console
from bert_jax.errors import Interrupted, UserError

HEARTBEAT_SECONDS = 60
# The leader may be preparing data. Should it die, the heartbeat ends the wait.
_LEADER_MILLISECONDS = 6 * 3600 * 1000
_LOST_HOST = re.compile("Gloo|NCCL|UNAVAILABLE|Barrier|crashed unexpectedly")
_turns = itertools.count()


def is_leader() -> bool:
    """Whether this is the one process that logs and writes."""
    return jax.process_index() == 0


def from_leader(array: np.ndarray) -> np.ndarray:
    """Hosts must start from the same weights, and their linear algebra may round differently."""
    return multihost_utils.broadcast_one_to_all(array) if jax.process_count() > 1 else array


@contextmanager
def joined(
    address: str | None, count: int | None, index: int | None, seconds: int
) -> Iterator[None]:
    """Joins the job that the arguments or the environment describe, if any."""
    options = cluster_options(address, count, index)
    if options is None or not _join(options, seconds):
        yield
        return
    console.mute(not is_leader())
    results = os.dup(1)
    os.dup2(2, 1)  # Gloo greets on stdout, which is for results.
    try:
        yield
    except Interrupted:
        raise  # All hosts stop together.
    except BaseException as error:
        if _LOST_HOST.search(f"{error} {error.__context__}"):
            _abandon("Another host has died or is out of reach. Run the same command to resume.")
        if not isinstance(error, UserError | OSError):
            traceback.print_exc()
        _abandon(str(error) or "Stopped.")
    finally:
        os.dup2(results, 1)


def cluster_options(address: str | None, count: int | None, index: int | None) -> dict | None:
    """JAX's own detection may query a metadata server, so it runs only where one is known."""
    given = {"coordinator_address": address, "num_processes": count, "process_id": index}
    if any(value is not None for value in given.values()):
        if address is None or count is None or index is None or ":" not in address:
            raise UserError(
                "Give --coordinator_address HOST:PORT, --num_processes and --process_id together."
            )
        if not 0 <= index < count:
            raise UserError(f"--process_id is {index}. It must be from 0 to {count - 1}.")
        # By default the coordinator listens on every interface.
        local = (
            {"coordinator_bind_address": address}
            if address.startswith(("127.", "localhost:"))
            else {}
        )
        return given | local | {"cluster_detection_method": "deactivate"}
    # Only `srun` sets the step's variables: a batch script alone is one process.
    if "SLURM_STEP_NODELIST" in os.environ and int(os.environ.get("SLURM_NTASKS", "1")) > 1:
        return {"cluster_detection_method": "slurm"}
    # Importing JAX sets this when it finds TPU chips on the PCI bus.
    return {} if os.environ.get("TPU_ML_PLATFORM") == "JAX" else None


@contextmanager
def leader_first() -> Iterator[None]:
    """The others run the block once the leader has, and find what it wrote."""
    if not is_leader():
        _wait_for_all()
    yield
    if is_leader():
        _wait_for_all()


def _wait_for_all() -> None:
    if jax.process_count() > 1:
        from orbax.checkpoint.multihost import get_barrier_sync_fn

        get_barrier_sync_fn()(key=f"bert_jax_{next(_turns)}", timeout_ms=_LEADER_MILLISECONDS)


def _join(options: dict[str, Any], seconds: int) -> bool:
    # The loop handles SIGTERM itself; JAX's service would swallow one that comes before it.
    jax.config.update("jax_enable_preemption_service", False)
    late = (
        f"Not all hosts joined within {seconds} s. Start the same command on each, "
        "and check that they can reach the coordinator."
    )
    alarm = threading.Timer(seconds, _abandon, [late])  # JAX's own time-out aborts, cryptically.
    alarm.start()
    try:
        with suppress(*([] if options else [ValueError])):  # A notebook's TPU is in no cluster.
            jax.distributed.initialize(
                **options,
                initialization_timeout=seconds + 30,
                heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
            )
    finally:
        alarm.cancel()
    return jax.distributed.is_initialized()


def _abandon(message: str) -> NoReturn:
    """An ordinary exit would wait for the other hosts, while they wait for this one."""
    print(f"Error on {socket.gethostname()}: {message}", file=sys.stderr, flush=True)
    os._exit(1)
