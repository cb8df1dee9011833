"""Token vectors in the text format of Word2Vec, and beside them what only the loss needs."""

import io
from pathlib import Path

import numpy as np

from bert_jax.errors import UserError, reason
from bert_jax.interop.huggingface import checksum, read_tensors, write_tensors
from bert_jax.model.bert import Params
from bert_jax.text.tokenizer import Tokenizer

VECTORS_FILE, CONTEXTS_FILE = "vectors.txt", "contexts.safetensors"
_LINES_AT_ONCE = 20_000
_CHECKSUM = "vectors_crc32c"  # The text format has no room for it.


def learned_ids(params: Params) -> np.ndarray:
    """The tokens that have a vector, the commonest first."""
    counts = params["contexts"]["counts"]
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


def write_vectors(folder: Path, params: Params, tokenizer: Tokenizer) -> None:
    from pyarrow import Table, csv  # It spells floats ten times as fast as Python.

    ids, table = learned_ids(params), params["words"]["table"]
    options = csv.WriteOptions(include_header=False, delimiter=" ")
    with (folder / VECTORS_FILE).open("wb") as file:
        file.write(f"{len(ids)} {table.shape[1]}\n".encode())
        for part in np.split(ids, range(_LINES_AT_ONCE, len(ids), _LINES_AT_ONCE)):
            columns, numbers = list(table[part].T), io.BytesIO()
            csv.write_csv(Table.from_arrays(columns, [""] * len(columns)), numbers, options)
            lines = zip(part, numbers.getvalue().splitlines(keepends=True), strict=True)
            file.writelines(tokenizer.id_to_token(i).encode() + b" " + line for i, line in lines)
    write_tensors(folder / CONTEXTS_FILE, params["contexts"] | {_CHECKSUM: _checksum(params)})


def read_vectors(folder: Path, tokenizer: Tokenizer) -> Params:
    from pyarrow import csv, float32, string

    contexts, path = read_tensors([folder / CONTEXTS_FILE]), folder / VECTORS_FILE
    table, stored = np.zeros_like(contexts["table"]), contexts.pop(_CHECKSUM, None)
    params = {"words": {"table": table}, "contexts": contexts}
    types = {"word": string()} | {str(number): float32() for number in range(table.shape[1])}
    try:
        with path.open("rb") as file:
            words, *columns = csv.read_csv(
                file,
                csv.ReadOptions(skip_rows=1, column_names=list(types)),
                csv.ParseOptions(delimiter=" ", quote_char=False),
                csv.ConvertOptions(column_types=types, null_values=[]),
            ).columns
            file.seek(-1, io.SEEK_END)
            ids = learned_ids(params)
            if file.read() != b"\n" or words.to_pylist() != list(map(tokenizer.id_to_token, ids)):
                raise ValueError("words are missing")
        table[ids] = np.stack([column.to_numpy() for column in columns], axis=1)
        if stored is not None and stored != _checksum(params):
            raise ValueError("its checksum is wrong")
    except ValueError as error:
        raise UserError(f"{path} is cut off or damaged ({reason(error)}). Copy it again.") from None
    return params


def _checksum(params: Params) -> np.ndarray:
    return np.array([checksum({"words": params["words"]["table"][learned_ids(params)]})])
