"""A dataset in memory as bytes, for one host to hand to the others. They hold no code."""

import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Dataset, Shards, below, named_arrays, rows_from
from bert_jax.text.importers import load_tokenizer
from bert_jax.text.tokenizer import Tokenizer


def dataset_to_bytes(dataset: Dataset) -> bytes:
    """An `.npz` archive of the rows, the tokenizer's files, and JSON for the rest."""
    arrays: dict[str, Any] = {}
    with TemporaryDirectory() as folder:
        dataset.tokenizer.save(folder)
        for path in Path(folder).iterdir():
            arrays[f"tokenizer/{path.name}"] = np.frombuffer(path.read_bytes(), np.uint8)

    splits = {}
    for name, shards in dataset.splits.items():
        splits[name] = {
            "sizes": shards.sizes,
            "row_length": shards.row_length,
            "slots": shards.slots,
            "audit": shards.audit,
            "inputs": shards.inputs,
        }
        arrays[f"{name}/token_counts"] = shards.token_counts
        for number in range(len(shards.sizes)):
            for key, array in named_arrays(shards.read(number)).items():
                arrays[f"{name}/{number}/{key}"] = array
    header = json.dumps({"details": dataset.details, "splits": splits})

    archive = io.BytesIO()
    np.savez(archive, header=np.frombuffer(header.encode(), np.uint8), **arrays)
    return archive.getvalue()


def dataset_from_bytes(content: bytes) -> Dataset:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        header = json.loads(archive["header"].tobytes())
        splits = {
            name: _shards(facts, below(archive, name)) for name, facts in header["splits"].items()
        }
        return Dataset(_tokenizer(below(archive, "tokenizer")), header["details"], splits)


def _shards(facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Shards:
    batches = [rows_from(below(arrays, str(number))) for number in range(len(facts["sizes"]))]
    return Shards(
        facts["sizes"],
        facts["row_length"],
        facts["slots"],
        facts["audit"],
        arrays["token_counts"],
        batches.__getitem__,
        [Input(*_with_tuples(fields)) for fields in facts["inputs"]],
    )


def _tokenizer(files: dict[str, np.ndarray]) -> Tokenizer:
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, Path(name).name).write_bytes(content.tobytes())
        return load_tokenizer(folder)


def _with_tuples(value: Any) -> Any:
    """JSON has made lists of them."""
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
