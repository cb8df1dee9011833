"""Setting up the process and the compiler for the machine, and how much to compute at once."""

import ctypes
import importlib.util
import os
import platform
from pathlib import Path
from typing import Any

import jax

from bert_jax.errors import UserError

_DEVICES = Path("/dev")
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4  # from glibc's malloc.h
_HEAP_BYTES = 2**26


def tune_process() -> None:
    """Keeps compiled programs between runs, and freed memory between steps.

    Call it before JAX computes anything.
    """
    if not jax.config.values["jax_compilation_cache_dir"]:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bert-jax"
        jax.config.update("jax_compilation_cache_dir", str(cache))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    if libc := _glibc():
        # XLA allocates its scratch space anew in each step, and faulting those pages in again
        # would take up to half of the time. glibc can keep any amount for the main thread, where
        # inline dispatch allocates it, and a heap's worth for each other. One heap for all threads
        # would do too, but tokenizing and compiling then wait on its lock.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_TOP_PAD, _HEAP_BYTES)):
            libc.mallopt(option, value)


def release_memory() -> None:
    """Hands back what `tune_process` keeps, before other threads need as much of their own."""
    if libc := _glibc():
        libc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    """Only where steps run on the CPU. Asking JAX would start it, and fix its dispatch."""
    accelerated = importlib.util.find_spec("jax_plugins") or importlib.util.find_spec("libtpu")
    return ctypes.CDLL(None) if not accelerated and platform.libc_ver()[0] == "glibc" else None


def require_usable_gpu() -> None:
    """Training on the CPU beside an idle GPU is never what was meant, unless it was asked for."""
    declined = jax.config.values["jax_platforms"] or os.environ.get("CUDA_VISIBLE_DEVICES") in (
        "",
        "-1",
    )
    if jax.default_backend() == "cpu" and not declined and any(_DEVICES.glob("nvidia[0-9]*")):
        raise UserError(
            'This machine has an NVIDIA GPU that JAX cannot use. Run: pip install "jax[cuda13]". '
            "For a GPU before the T4 (such as a V100 or P100), or a driver before 580, install "
            '"jax[cuda12]" in its place. To train on the CPU, set JAX_PLATFORMS=cpu.'
        )


def compiler_options() -> dict[str, Any]:
    """On a GPU, cuBLAS alone is faster than with Triton's products, and compiles in half the time.
    Merging the attention's three products would only add a copy."""
    if jax.default_backend() != "gpu":  # No option of fusion or scheduling is faster on a CPU.
        return {}
    return {"xla_gpu_enable_triton_gemm": False, "xla_gpu_dot_merger_threshold_mb": 0}


def inference_rows(row_length: int) -> int:
    """Enough rows to keep one device busy. Without gradients they take little memory."""
    if jax.default_backend() != "cpu":
        return max(1, 16_384 // row_length)
    # Each head's attention scores must stay in the cache too.
    return max(1, min(2048 // row_length, 2**18 // row_length**2))


def steps_ahead() -> int:
    """An accelerator should never wait for the host. On a CPU, queued work only costs memory."""
    return 0 if jax.default_backend() == "cpu" else 2
