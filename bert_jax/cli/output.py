"""Writing predictions and vectors as they come."""

import csv
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from bert_jax.config import flatten
from bert_jax.system.storage import to_json
from bert_jax.system.writing import whole_file

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_predictions(predictions: Iterable[Any], path: Path | None) -> None:
    """A table for .csv and .tsv, else a line each: text as it is, and anything else as JSON."""
    if path is None:
        _write_lines(predictions, sys.stdout)
        return
    separator = _SEPARATORS.get(path.suffix.lower())
    # Excel needs the byte-order mark to read UTF-8.
    encoding = "utf-8-sig" if separator == "," else "utf-8"
    with (
        whole_file(path, replacing=False) as draft,
        draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        if separator:
            _write_table(predictions, file, separator)
        else:
            _write_lines(predictions, file)


def write_vectors(parts: Iterable[np.ndarray], path: Path) -> tuple[int, ...]:
    """One .npy array from blocks of rows. Its header has room for the count to grow."""
    rows = 0
    with whole_file(path, replacing=False) as draft, draft.open("wb") as file:
        for part in parts:
            rows += len(part)
            header = np.lib.format.header_data_from_array_1_0(part) | {
                "shape": (rows, part.shape[1])
            }
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(0, 2)
            file.write(part.tobytes())
    return header["shape"]


def _write_lines(predictions: Iterable[Any], file: TextIO) -> None:
    for prediction in predictions:
        print(prediction if isinstance(prediction, str) else to_json(prediction), file=file)


def _write_table(predictions: Iterable[Any], file: TextIO, separator: str) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\r\n")
    for number, prediction in enumerate(predictions):
        row = {"text": prediction} if isinstance(prediction, str) else flatten(prediction)
        if number == 0:
            writer.writerow(map(_cell, row))
        writer.writerow(map(_cell, row.values()))


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe, and stays text."""
    if isinstance(value, list):
        return to_json(value)
    if not isinstance(value, str) or not value.lstrip().startswith(("=", "+", "-", "@")):
        return value
    return value if value[1:].replace(".", "", 1).isdecimal() and value[0] in "+-" else f"'{value}"
