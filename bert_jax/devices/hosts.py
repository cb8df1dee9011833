"""Several processes as one job, through `jax.distributed`. With one, nothing here does anything.

The first collective among some devices connects them, and waits only briefly for a late host: 30 s
on CPUs. So each exchange here begins at the coordinator's barrier, which waits for hours.
"""

import itertools
import os
import re
import socket
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bert_jax.devices import slurm
from bert_jax.errors import Interrupted, UserError
from bert_jax.system import console

HEARTBEAT_SECONDS = 60
# The leader may be preparing data. Should a host die, the heartbeat ends the wait.
_BARRIER_MILLISECONDS = 6 * 3600 * 1000
_BROADCAST_BYTES = 2**24  # at once, as they pass through the devices' memory
_COLLECTIVE = re.compile("Gloo|NCCL")
_COORDINATOR = re.compile("UNAVAILABLE|Barrier|CoordinationService|crashed unexpectedly")
_turns = itertools.count()


def is_leader() -> bool:
    """Whether this is the one process that logs and writes."""
    return jax.process_index() == 0


def set_up() -> None:
    """What a job needs before it compiles anything, whoever joined its hosts."""
    if jax.process_count() == 1:
        return
    counts = set(Counter(device.process_index for device in jax.devices()).values())
    if len(counts) > 1:
        raise UserError(
            f"The processes have from {min(counts)} to {max(counts)} devices. "
            "Give each the same number."
        )
    if jax.default_backend() == "gpu":
        # XLA divides a program's autotuning among the hosts, and each waits a day for the others'
        # results. One that finds the program in its cache never sends any, and only host 0 writes
        # a cache. Turning the division off is no cure: hosts that tune differently can deadlock.
        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()  # JAX remembers that it has used one.


def wait_for_all() -> None:
    if jax.process_count() > 1:
        from orbax.checkpoint.multihost import get_barrier_sync_fn

        get_barrier_sync_fn()(key=f"bert_jax_{next(_turns)}", timeout_ms=_BARRIER_MILLISECONDS)


@contextmanager
def leader_first() -> Iterator[None]:
    """The others run the block once the leader has, and find what it wrote.

    Nothing in the block may need the other hosts.
    """
    if not is_leader():
        wait_for_all()
    yield
    if is_leader():
        wait_for_all()


def least(number: int) -> int:
    """The smallest of the numbers that the hosts give. All must call it, however late."""
    return min(_from_each(number))


def from_leader(array: np.ndarray) -> np.ndarray:
    """Hosts must start from the same weights, and their linear algebra may round differently."""
    if jax.process_count() == 1:
        return array
    wait_for_all()
    return multihost_utils.broadcast_one_to_all(array)


def bytes_from_leader(content: bytes) -> bytes:
    """The leader's `content`, on every host."""
    size = _from_each(len(content))[0]
    parts = []
    for start in range(0, size, _BROADCAST_BYTES):
        length = min(_BROADCAST_BYTES, size - start)
        whole_words = content[start : start + length].ljust(length + -length % 4, b"\0")
        parts.append(from_leader(np.frombuffer(whole_words, np.uint32)).tobytes()[:length])
    return b"".join(parts)


def connect(mesh: Mesh) -> None:
    """Connects each group of devices that a step sums over, while all hosts are at one place.

    A host that then compiles for longer than the others is waited for.
    """
    if jax.process_count() == 1:
        return
    whole = PartitionSpec()
    groups = [mesh.axis_names, *(axis for axis, size in mesh.shape.items() if size > 1)]
    one = jax.make_array_from_callback((), NamedSharding(mesh, whole), lambda _: np.float32(1))

    def sums(value: jax.Array) -> list[jax.Array]:
        return [jax.lax.psum(value, group) for group in groups]

    program = jax.shard_map(sums, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    compiled = jax.jit(program).lower(one).compile()
    wait_for_all()
    jax.block_until_ready(compiled(one))


def _from_each(number: int) -> list[int]:
    if jax.process_count() == 1:
        return [number]
    wait_for_all()
    halves = np.array([number], np.int64).view(np.int32)  # JAX would cut 64 bits to 32.
    return np.array(multihost_utils.process_allgather(halves)).view(np.int64).ravel().tolist()


@contextmanager
def joined(
    address: str | None, count: int | None, index: int | None, seconds: int
) -> Iterator[None]:
    """Joins the job that the arguments or the environment describe, if any."""
    options = cluster_options(address, count, index)
    if options is None or not _join(options, seconds) or jax.process_count() == 1:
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
        if not isinstance(error, UserError | OSError) and not _failed_exchange(error):
            traceback.print_exc()
        _abandon(_explanation(error))
    finally:
        os.dup2(results, 1)


def _explanation(error: BaseException) -> str:
    """The error's own text, and what to do if it arose between hosts."""
    text = str(error) or "Stopped."
    if not (cause := _failed_exchange(error)):
        return text
    if str(cause) not in text:
        text += f"\n{cause}"
    return (
        f"{text}\nThe hosts could not communicate. Another host has died, unless the text above "
        "gives a different cause: see the others' logs. Run the same command to resume."
    )


def _failed_exchange(error: BaseException | None) -> BaseException | None:
    """The runtime's complaint about a collective or the coordinator, if one led to `error`."""
    while error is not None:
        text = str(error)
        if isinstance(error, jax.errors.JaxRuntimeError) and _COORDINATOR.search(text):
            return error
        # A collective that fails after its dispatch may surface as a ValueError.
        if isinstance(error, jax.errors.JaxRuntimeError | ValueError) and _COLLECTIVE.search(text):
            return error
        error = error.__cause__ or error.__context__
    return None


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
    if slurm.is_step_of_several_tasks():
        options: dict[str, Any] = {"cluster_detection_method": "slurm"}
        gpus = slurm.own_gpus()
        return options if gpus is None else options | {"local_device_ids": gpus}
    # Importing JAX sets this when it finds TPU chips on the PCI bus.
    return {} if os.environ.get("TPU_ML_PLATFORM") == "JAX" else None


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
