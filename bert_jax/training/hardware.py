"""Choosing what suits the machine: precision, kernels, and how much to compute at once."""

import ctypes
import importlib.util
import os
import platform
from pathlib import Path

import jax
import jax.numpy as jnp

from bert_jax.config import AttentionName, PrecisionName
from bert_jax.errors import UserError
from bert_jax.model.attention import attend_cudnn, attend_plain
from bert_jax.model.config import ModelConfig
from bert_jax.model.layers import Kernels
from bert_jax.model.matmul import Precision

_CPU_ACTIVATION_BYTES = 3 * 2**30  # Larger passes are no faster on a CPU.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def tune_process() -> None:
    """Keeps compiled programs between runs, and freed memory between steps.

    Call it before JAX or any other library starts threads.
    """
    if not jax.config.values["jax_compilation_cache_dir"]:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bert-jax"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    # Asking JAX for its devices would start its threads, each with an allocator of its own.
    accelerated = importlib.util.find_spec("jax_plugins") or importlib.util.find_spec("libtpu")
    if not accelerated and platform.libc_ver()[0] == "glibc":
        # XLA allocates its scratch space anew in each step, and faulting those pages in again
        # would take up to half of the time.
        libc = ctypes.CDLL(None)
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_ARENA_MAX, 1)):
            libc.mallopt(option, value)


def choose_kernels(
    config: ModelConfig,
    precision: PrecisionName = "auto",
    attention: AttentionName = "auto",
    training: bool = False,
) -> Kernels:
    backend = jax.default_backend()
    if precision == "float32" or (precision == "auto" and not _has_bfloat16()):
        chosen = Precision()
    elif backend == "cpu":
        # bfloat16 activations only add casts on a CPU. Pinning layouts would gather shards.
        chosen = Precision(jnp.bfloat16, jnp.float32, row_major=jax.device_count() == 1)
    else:
        chosen = Precision(jnp.bfloat16, jnp.bfloat16)

    needs = {
        "an NVIDIA GPU from Ampere on": backend == "gpu" and _has_bfloat16(),
        "bfloat16": chosen.operands == jnp.bfloat16,
        "no attention dropout": not (training and config.attention_probs_dropout_prob),
        "a head size of at most 128 that 8 divides": config.head_size in range(8, 129, 8),
    }
    missing = [need for need, met in needs.items() if not met]
    if attention == "cudnn" and missing:
        raise UserError(f"train.attention=cudnn needs {' and '.join(missing)}. Use auto.")
    return Kernels(chosen, attend_plain if attention == "plain" or missing else attend_cudnn)


def rows_that_fit(config: ModelConfig, kernels: Kernels, row_length: int, parameters: int) -> int:
    """A cautious estimate of the rows that one device can train on in a pass."""
    width = jnp.dtype(kernels.precision.activations).itemsize
    scores = 12 * config.num_attention_heads * row_length * (kernels.attend is attend_plain)
    layer = width * (14 * config.hidden_size + 4 * config.intermediate_size) + scores
    per_token = config.num_hidden_layers * layer + 2 * config.vocab_size
    memory = jax.local_devices()[0].memory_stats()
    budget = 0.9 * memory["bytes_limit"] - 24 * parameters if memory else _CPU_ACTIVATION_BYTES
    return max(1, int(budget / per_token / row_length))


def inference_rows(row_length: int) -> int:
    """Enough rows to keep one device busy. Without gradients they take little memory."""
    return max(1, (2048 if jax.default_backend() == "cpu" else 16_384) // row_length)


def steps_ahead() -> int:
    """An accelerator should never wait for the host. On a CPU, queued work only costs memory."""
    return 0 if jax.default_backend() == "cpu" else 2


def describe_devices(kernels: Kernels) -> str:
    device = jax.devices()[0]
    attention = "cuDNN" if kernels.attend is attend_cudnn else "plain"
    precision = jnp.dtype(kernels.precision.operands).name
    return f"{jax.device_count()} x {device.device_kind}, {precision}, {attention} attention"


def _has_bfloat16() -> bool:
    device = jax.devices()[0]
    if device.platform == "cpu":
        flags = Path("/proc/cpuinfo")
        return flags.exists() and "avx512_bf16" in flags.read_text()
    is_cuda = "cuda" in device.client.platform_version
    return device.platform == "tpu" or (is_cuda and float(device.compute_capability) >= 8)
