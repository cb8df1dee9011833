"""Randomness that follows the row, so that devices and accumulation change nothing."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

GOLDEN = np.uint32(0x9E3779B9)


class RowKeys(NamedTuple):
    """A 64-bit key for each row.

    Bits come from an integer hash of (key, index). It fuses into the operation that uses it,
    where threefry would take a sixth of a CPU step.
    """

    low: Array  # [R] uint32
    high: Array

    @classmethod
    def create(cls, seed: int | Array, step: int | Array, rows: Array) -> "RowKeys":
        key = jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), step)
        words = jax.random.key_data(jax.vmap(lambda row: jax.random.fold_in(key, row))(rows))
        return cls(words[:, 0], words[:, 1])

    def fold(self, number: int) -> "RowKeys":
        """Independent keys for one use among several."""
        salt = np.uint32((number + 1) * int(GOLDEN) % 2**32)
        return RowKeys(scramble(self.low + salt), scramble(self.high ^ salt))

    def bits(self, shape: tuple[int, ...]) -> Array:
        """Random uint32 of a shape that starts with R."""
        index = jnp.arange(math.prod(shape[1:]), dtype=jnp.uint32).reshape(shape[1:])
        low, high = (word.reshape(-1, *[1] * index.ndim) for word in self)
        return scramble((index * GOLDEN + low) ^ high)

    def uniform(self, shape: tuple[int, ...]) -> Array:
        return (self.bits(shape) >> 8).astype(jnp.float32) / 2**24


def fold(keys: RowKeys | None, number: int) -> RowKeys | None:
    return None if keys is None else keys.fold(number)


def kept(shape: tuple[int, ...], rate: float, keys: RowKeys | None) -> Array | None:
    """What dropout leaves. Without keys, as in evaluation, nothing is dropped."""
    return None if keys is None or rate == 0 else is_kept(keys.bits(shape), rate)


def is_kept(bits: Array, rate: float) -> Array:
    return bits >= np.uint32(rate * 2**32)


def dropout(x: Array, rate: float, keys: RowKeys | None) -> Array:
    keep = kept(x.shape, rate, keys)
    return x if keep is None else jnp.where(keep, x * (1 / (1 - rate)), 0)


def scramble(x: Array) -> Array:
    """MurmurHash3's finaliser: each input bit flips each output bit half of the time."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
