"""TensorFlow, imported late, quietly, and with accelerators hidden from it."""

import functools
import importlib.util
import os
from typing import Any

from bert_jax.errors import UserError


def has_tensorflow() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


@functools.cache
def tensorflow() -> Any:
    if not has_tensorflow():
        raise UserError("This needs TensorFlow, which is absent. Run: pip install tensorflow-cpu")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It announces itself, and we use no math.
    import tensorflow as tf

    for kind in ("GPU", "TPU"):  # TensorFlow would reserve their memory.
        tf.config.set_visible_devices([], kind)
    return tf
