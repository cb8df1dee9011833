"""Writing rows as a TFRecord file of `tf.train.Example`s, byte for byte as TensorFlow does.

Importing TensorFlow for this would take longer than preparing 10 MB of text.
"""

import struct
from pathlib import Path

import google_crc32c
import numpy as np


def write_examples(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """An example for each row, with that row of each array as a bytes feature."""
    # Rows are equally long, so only their values differ: the framing is encoded once.
    example, places = b"", {}
    for name in sorted(arrays):
        value = bytes(arrays[name][0].nbytes)
        example += field(1, field(1, name.encode()) + field(2, field(1, field(1, value))))
        places[name] = slice(len(example) - len(value), len(example))
    framed = np.frombuffer(field(1, example), np.uint8)
    records = np.tile(framed, (len(next(iter(arrays.values()))), 1))
    for name, array in arrays.items():
        values = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
        records[:, -len(example) :][:, places[name]] = values
    path.write_bytes(b"".join(record(row.tobytes()) for row in records))


def record(content: bytes) -> bytes:
    return _checked(struct.pack("<Q", len(content))) + _checked(content)


def field(number: int, content: bytes) -> bytes:
    """A length-delimited field of a protocol buffer."""
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def varint(value: int) -> bytes:
    parts = []
    while value > 127:
        parts.append(value & 127 | 128)
        value >>= 7
    return bytes([*parts, value])


def _checked(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
