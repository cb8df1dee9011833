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
        example += _field(1, _field(1, name.encode()) + _field(2, _field(1, _field(1, value))))
        places[name] = slice(len(example) - len(value), len(example))
    framed = np.frombuffer(_field(1, example), np.uint8)
    records = np.tile(framed, (len(next(iter(arrays.values()))), 1))
    for name, array in arrays.items():
        values = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
        records[:, -len(example) :][:, places[name]] = values
    header = _checked(struct.pack("<Q", len(framed)))
    path.write_bytes(b"".join(header + _checked(record.tobytes()) for record in records))


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field of a protocol buffer."""
    size, head = len(content), [number << 3 | 2]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + content


def _checked(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
