"""Train BERT-family encoders in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bert_jax.errors import UserError
    from bert_jax.fitting.fit import fit
    from bert_jax.inference.encoder import load
    from bert_jax.presets import preset

__all__ = ["UserError", "fit", "load", "preset"]
_HOMES = {
    "UserError": "errors",
    "fit": "fitting.fit",
    "load": "inference.encoder",
    "preset": "presets",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` and data workers never wait for JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module 'bert_jax' has no attribute '{name}'")
    return getattr(importlib.import_module(f"bert_jax.{_HOMES[name]}"), name)
