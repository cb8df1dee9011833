"""The devices of a run: those that are here, or those that a dry run names."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import jax

from bert_jax.config import unknown
from bert_jax.errors import UserError

_JAX_SHARE = 0.75  # of a GPU's memory, which is all that JAX takes by default


class _Chip(NamedTuple):
    kinds: str  # a pattern for JAX's `device_kind`
    generation: float  # a GPU's compute capability, or a TPU's version
    gigabytes: float
    teraflops: float  # in bfloat16, without sparsity
    cores: int = 1  # The number in a TPU slice's name counts these.


_CHIPS = {
    "a100-40gb": _Chip("NVIDIA A100.*40GB", 8, 42.9, 312),
    "a100": _Chip("NVIDIA A100.*80GB.*", 8, 85, 312),
    "h100": _Chip("NVIDIA H100 80GB HBM3", 9, 85, 989),
    "h200": _Chip("NVIDIA H200", 9, 150, 989),
    "b200": _Chip("NVIDIA B200", 10, 192, 2250),
    "v4": _Chip("TPU v4", 4, 34.4, 275, cores=2),
    "v5e": _Chip("TPU v5(e| lite)", 5, 17.2, 197),
    "v5p": _Chip("TPU v5p?", 5, 103, 459, cores=2),
    "v6e": _Chip("TPU v6(e| lite)", 6, 34.4, 920),
}


@dataclass(frozen=True)
class Devices:
    platform: str  # cpu, cuda, rocm or tpu
    kind: str
    count: int
    generation: float = 0
    memory: float | None = None  # the bytes that JAX may use on each
    peak_flops: float | None = None  # of each
    are_here: bool = True

    @classmethod
    def here(cls) -> Self:
        device = jax.local_devices()[0]
        platform, kind, generation = device.platform, device.device_kind, 0.0
        if platform == "gpu":
            platform = "cuda" if "cuda" in device.client.platform_version else "rocm"
        if platform == "cuda":
            generation = float(device.compute_capability)
        if platform == "tpu" and (version := re.search(r"\d+", kind)):
            generation = int(version[0])
        peaks = (chip.teraflops for chip in _CHIPS.values() if re.fullmatch(chip.kinds, kind))
        memory = (device.memory_stats() or {}).get("bytes_limit")
        peak = next(peaks, 0) * 1e12 or None
        return cls(platform, kind, jax.device_count(), generation, memory, peak)

    @classmethod
    def named(cls, name: str) -> Self:
        """Such as `h100-8`. A TPU slice goes by Google's name for it, such as `v5e-256`."""
        kind, _, number = name.lower().replace("v5litepod", "v5e").rpartition("-")
        if not number.isdecimal() or not int(number):
            raise UserError(f"--devices is '{name}'. Give a kind and a count: h100-8, v5e-256.")
        if kind not in _CHIPS:
            raise unknown("kind of device", kind, _CHIPS)
        chip, is_tpu = _CHIPS[kind], _CHIPS[kind].kinds.startswith("TPU")
        memory = chip.gigabytes * 1e9 * (1 if is_tpu else _JAX_SHARE)
        platform, count = "tpu" if is_tpu else "cuda", max(1, int(number) // chip.cores)
        return cls(platform, kind, count, chip.generation, memory, chip.teraflops * 1e12, False)

    @property
    def has_bfloat16(self) -> bool:
        if self.platform == "cpu":
            flags = Path("/proc/cpuinfo")
            return flags.exists() and "avx512_bf16" in flags.read_text()
        return self.platform == "tpu" or self.generation >= 8

    def describe(self) -> str:
        hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
        return f"{self.count} x {self.kind}{hosts}"
