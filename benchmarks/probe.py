"""Asks JAX about the machine: `describe` or `matrix_rate`.

It is a process of its own, since JAX would keep a GPU's memory from the cases.
"""

import json
import os
import platform
import re
import sys
import timeit
from pathlib import Path

import jax
import jax.numpy as jnp

from bert_jax.devices.hardware import tune_process
from bert_jax.devices.kinds import Devices


def describe() -> dict[str, str]:
    devices = Devices.here()
    precision = "bfloat16" if devices.has_bfloat16 else "float32"
    if devices.platform != "cpu":
        return {"hardware": "GPU", "name": devices.describe(), "precision": precision}
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = model[1] if model else platform.machine()
    return {
        "hardware": "CPU with bfloat16" if devices.has_bfloat16 else "CPU without bfloat16",
        "name": f"{len(os.sched_getaffinity(0))} cores of {name}",
        "precision": precision,
    }


def matrix_rate() -> dict[str, float]:
    """The best FLOP/s of one large product, in the precision that training uses."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    a, b = jax.random.normal(jax.random.key(0), (2, size, size), describe()["precision"])
    product = jax.jit(lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.float32))
    times = timeit.repeat(
        lambda: jax.block_until_ready([product(a, b) for _ in range(5)]), number=1, repeat=20
    )
    return {"rate": 5 * 2 * size**3 / min(times)}


if __name__ == "__main__":
    tune_process()
    print(json.dumps(globals()[sys.argv[1]]()))
