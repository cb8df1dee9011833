"""Choosing how to compute on given devices."""

from dataclasses import replace

import jax.numpy as jnp

from bert_jax.config import AttentionName, TrainingPrecisionName
from bert_jax.devices.hosts import least
from bert_jax.devices.kernel_check import find_fault
from bert_jax.devices.kinds import Devices
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig
from bert_jax.model.kernels.fused_attention import CUDNN, SPLASH, Stacked
from bert_jax.model.kernels.matmul import Precision
from bert_jax.model.layers import Kernels
from bert_jax.system.console import say

_ON_REQUEST = {"hopper"}  # It has not run on a GPU.
_SPLASH_LENGTH = 512  # Shorter rows have too few scores to repay a kernel of their own.


def choose_kernels(
    config: ModelConfig,
    devices: Devices,
    precision: TrainingPrecisionName = "auto",
    attention: AttentionName = "auto",
    row_length: int = 0,
) -> Kernels:
    """The fastest that pass their check. `config` has the dropout that will be used.

    All hosts must call this together.
    """
    chosen = choose_precision(devices, precision)
    for name in usable_attention(config, devices, chosen, attention):
        if attention == "auto" and name == "splash" and row_length < _SPLASH_LENGTH:
            continue
        kernels = fused_kernels(name, config, chosen)
        fault = find_fault(kernels, config) if devices.are_here else None
        if least(fault is None):
            return kernels
        message = f"The {name} kernel failed its check ({fault or 'on another host'})."
        if attention != "auto":
            raise UserError(f"{message} Set train.attention=auto.")
        say(f"{message} A slower one takes its place.")
    return Kernels(chosen)


def choose_precision(devices: Devices, name: TrainingPrecisionName) -> Precision:
    if name == "float8" and not (devices.platform == "cuda" and devices.generation >= 8.9):
        raise UserError(
            "train.precision=float8 needs an NVIDIA GPU from Ada or Hopper on. Use auto."
        )
    if name == "float32" or (name == "auto" and not devices.has_bfloat16):
        return Precision()
    if devices.platform == "cpu":  # There, bfloat16 activations only add casts.
        return Precision(jnp.bfloat16, jnp.float32, row_major=True)
    return Precision(jnp.bfloat16, jnp.bfloat16, float8=name == "float8")


def usable_attention(
    config: ModelConfig, devices: Devices, precision: Precision, asked: AttentionName
) -> list[str]:
    """The fused kernels that were asked for and can serve, the fastest first."""
    capability = devices.generation if devices.platform == "cuda" else 0
    version = devices.generation if devices.platform == "tpu" else 0
    usual = {
        "no attention dropout": not config.attention_probs_dropout_prob,
        "a head size of at most 128 that 8 divides": config.head_size in range(8, 129, 8),
    }
    kernels = {
        "hopper": {
            "a Hopper GPU, such as an H100": capability == 9,
            "a head size of 32 or 64": config.head_size in (32, 64),
        },
        "cudnn": {"an NVIDIA GPU from Ampere on": capability >= 8} | usual,
        "splash": {"a TPU from v4 on": version >= 4} | usual,
    }
    usable = []
    for name, needs in kernels.items():
        needs["bfloat16"] = precision.operands == jnp.bfloat16
        missing = [need for need, met in needs.items() if not met]
        if asked == name and missing:
            raise UserError(f"train.attention={name} needs {' and '.join(missing)}. Use auto.")
        if not missing and (asked == name or (asked == "auto" and name not in _ON_REQUEST)):
            usable.append(name)
    return usable


def fused_kernels(name: str, config: ModelConfig, precision: Precision) -> Kernels:
    if name != "hopper":
        return Kernels(precision, CUDNN if name == "cudnn" else SPLASH)
    from bert_jax.model.kernels.hopper import (  # Pallas is slow to import.
        attention,
        feed_forward,
        norm,
    )

    kernels = Kernels(precision, Stacked(name, attention.attend))
    if config.hidden_size in range(128, 1025, 128):  # A warp's registers hold one token.
        kernels = replace(kernels, add_and_norm=norm.add_and_norm)
    in_tiles = config.hidden_size % 64 == config.intermediate_size % 128 == 0
    if in_tiles and config.hidden_act == "gelu" and not precision.float8:
        kernels = replace(kernels, feed_forward=feed_forward.feed_forward)
    return kernels


def describe_kernels(kernels: Kernels) -> str:
    precision, attention = kernels.precision, getattr(kernels.attend, "name", "plain")
    numbers = "float8" if precision.float8 else jnp.dtype(precision.operands).name
    return f"{numbers}, {attention} attention"
