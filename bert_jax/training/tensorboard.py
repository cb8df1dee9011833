"""TensorBoard's event files. The libraries that write them import PyTorch or TensorFlow, which
would take a fifth of a small run."""

import socket
import struct
import time
from pathlib import Path
from typing import Any

import numpy as np

from bert_jax.rows.tfrecord import field, record, varint

# The fields of TensorFlow's event.proto and summary.proto.
_WALL_TIME, _STEP, _SIMPLE_VALUE, _STATUS_START = b"\x09", b"\x10", b"\x15", b"\x08\x01"
_FILE_VERSION, _SUMMARY, _SESSION_LOG, _VALUE, _TAG = 3, 5, 7, 1, 1


class Board:
    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(exist_ok=True)
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}"
        self._file = (folder / name).open("ab")
        self.close = self._file.close
        self._add(0, field(_FILE_VERSION, b"brain.Event:2"))
        self._add(first_step, field(_SESSION_LOG, _STATUS_START))  # hides what is to recur

    def write(self, step: int, groups: dict[str, dict[str, Any]]) -> None:
        scalars = (
            field(_TAG, f"{group}/{name}".encode()) + _SIMPLE_VALUE + np.float32(value).tobytes()
            for group, values in groups.items()
            for name, value in values.items()
            if not isinstance(value, dict | str)
        )
        self._add(step, field(_SUMMARY, b"".join(field(_VALUE, scalar) for scalar in scalars)))

    def _add(self, step: int, content: bytes) -> None:
        when = _WALL_TIME + struct.pack("<d", time.time()) + _STEP + varint(step)
        self._file.write(record(when + content))
        self._file.flush()
