"""Choosing what suits the machine: precision, kernels, and how much to compute at once."""

import ctypes
import importlib.util
import os
import platform
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from bert_jax.config import AttentionName, PrecisionName
from bert_jax.errors import UserError
from bert_jax.model.attention import attend_plain
from bert_jax.model.config import ModelConfig
from bert_jax.model.fused_attention import CUDNN, SPLASH
from bert_jax.model.layers import Kernels
from bert_jax.model.matmul import Precision

_CPU_PASS_TOKENS = 2560  # Larger passes fall out of the cache, and are slower.
_SPLASH_LENGTH = 512  # Shorter rows have too few scores to repay a kernel of their own.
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
            'This machine has an NVIDIA GPU that JAX cannot use. Run: pip install "jax[cuda13]" '
            "(cuda12 for drivers before 580). To train on the CPU, set JAX_PLATFORMS=cpu."
        )


def choose_kernels(
    config: ModelConfig,
    precision: PrecisionName = "auto",
    attention: AttentionName = "auto",
    training: bool = False,
    row_length: int = 0,
) -> Kernels:
    backend = jax.default_backend()
    if precision == "float32" or (precision == "auto" and not _has_bfloat16()):
        chosen = Precision()
    elif backend == "cpu":  # There, bfloat16 activations only add casts.
        chosen = Precision(jnp.bfloat16, jnp.float32, row_major=True)
    else:
        chosen = Precision(jnp.bfloat16, jnp.bfloat16)

    needs = {
        "bfloat16": chosen.operands == jnp.bfloat16,
        "no attention dropout": not (training and config.attention_probs_dropout_prob),
        "a head size of at most 128 that 8 divides": config.head_size in range(8, 129, 8),
    }
    hardware = {
        CUDNN: {"an NVIDIA GPU from Ampere on": backend == "gpu" and _has_bfloat16()},
        SPLASH: {"a TPU": backend == "tpu"},
    }
    for kernel, device in hardware.items():
        missing = [need for need, met in (device | needs).items() if not met]
        if attention == kernel.name and missing:
            raise UserError(f"train.attention={attention} needs {' and '.join(missing)}. Use auto.")
        worthwhile = kernel is CUDNN or row_length >= _SPLASH_LENGTH
        if attention == kernel.name or (attention == "auto" and worthwhile and not missing):
            return Kernels(chosen, kernel)
    return Kernels(chosen)


def compiler_options() -> dict[str, Any]:
    """On a GPU, cuBLAS alone is faster than with Triton's products, and compiles in half the time.
    Merging the attention's three products would only add a copy."""
    if jax.default_backend() != "gpu":
        return {}
    return {"xla_gpu_enable_triton_gemm": False, "xla_gpu_dot_merger_threshold_mb": 0}


def rows_that_fit(config: ModelConfig, kernels: Kernels, row_length: int, parameters: int) -> int:
    """A cautious estimate of the rows that one device can train on in a pass."""
    memory = jax.local_devices()[0].memory_stats()
    if not memory:
        return max(1, _CPU_PASS_TOKENS // row_length)
    width = jnp.dtype(kernels.precision.activations).itemsize
    scores = 12 * config.num_attention_heads * row_length * (kernels.attend is attend_plain)
    layer = width * (14 * config.hidden_size + 4 * config.intermediate_size) + scores
    kept = width * config.hidden_size if kernels.remat else layer
    per_token = layer + (config.num_hidden_layers - 1) * kept + 2 * config.vocab_size
    budget = 0.9 * memory["bytes_limit"] - 24 * parameters
    return max(1, int(budget / per_token / row_length))


def inference_rows(row_length: int) -> int:
    """Enough rows to keep one device busy. Without gradients they take little memory."""
    if jax.default_backend() != "cpu":
        return max(1, 16_384 // row_length)
    # Each head's attention scores must stay in the cache too.
    return max(1, min(2048 // row_length, 2**18 // row_length**2))


def steps_ahead() -> int:
    """An accelerator should never wait for the host. On a CPU, queued work only costs memory."""
    return 0 if jax.default_backend() == "cpu" else 2


def describe_devices(kernels: Kernels | None) -> str:
    device = jax.local_devices()[0]
    hosts = f" on {jax.process_count()} hosts" * (jax.process_count() > 1)
    devices = f"{jax.device_count()} x {device.device_kind}{hosts}"
    if kernels is None:
        return devices
    attention = getattr(kernels.attend, "name", "plain")
    return f"{devices}, {jnp.dtype(kernels.precision.operands).name}, {attention} attention"


def _has_bfloat16() -> bool:
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        flags = Path("/proc/cpuinfo")
        return flags.exists() and "avx512_bf16" in flags.read_text()
    is_cuda = "cuda" in device.client.platform_version
    return device.platform == "tpu" or (is_cuda and float(device.compute_capability) >= 8)
