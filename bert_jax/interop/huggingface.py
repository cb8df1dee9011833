"""The config and weights of a Hugging Face folder. Reading one never runs code from it."""

import dataclasses
import importlib.util
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import safetensors.numpy

from bert_jax.errors import UserError
from bert_jax.interop.names import BODY_PARTS, to_torch
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig, model_keys
from bert_jax.system.storage import on_disk, read_json
from bert_jax.system.writing import write_json

CONFIG_FILE = "config.json"
HEAD_FILE = "head.safetensors"  # a head for which transformers has no class
NO_HEAD = "Model"
_SAFE, _PICKLED = "model.safetensors", "pytorch_model.bin"
# What to download, in order of preference.
WEIGHT_PATTERNS = (("model*.safetensors*", HEAD_FILE), ("pytorch_model*.bin*",))
# It lies in a file's own metadata, which no library that saves the weights again copies.
_CHECKSUM = "bert_jax_crc32c"
_ALBERT_DEFAULTS = {
    "embedding_size": 128,
    "hidden_size": 4096,
    "num_attention_heads": 64,
    "intermediate_size": 16_384,
    "hidden_act": "gelu_new",
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}
_UNSUPPORTED = ("auto_map", "quantization_config", "pruned_heads", "transformers_weights")
# What an export writes itself, or what describes only the files that it was made from.
_LEFT_BEHIND = (
    *("architectures", "dtype", "torch_dtype", "transformers_version", "_name_or_path"),
    *("tokenizer_class", "id2label", "label2id", "num_labels", "_num_labels", "problem_type"),
)


def read_config(values: dict[str, Any], source: object) -> ModelConfig:
    defaults = _ALBERT_DEFAULTS if values.get("model_type") == "albert" else {}
    keys = model_keys(defaults | values, source)
    if "vocab_size" not in keys:
        raise UserError(f"The config in {source} is not a model's: it has no vocab_size.")
    if key := next(filter(values.get, _UNSUPPORTED), None):
        raise UserError(
            f"{source} has {key}={values[key]!s:.100}. bert-jax runs only the stock classes, on "
            "whole weights in the usual files."
        )
    return ModelConfig(**keys)


def other_keys(values: dict[str, Any]) -> dict[str, Any]:
    """The entries of a config file that mean something only to other libraries."""
    ours = {field.name for field in dataclasses.fields(ModelConfig)}
    return {key: values[key] for key in values if key not in ours and key not in _LEFT_BEHIND}


def write_config(folder: Path, config: ModelConfig, head: str, extra: dict[str, Any]) -> None:
    values = {key: value for key, value in dataclasses.asdict(config).items() if value is not None}
    architecture = config.model_type.capitalize() + head
    write_json(folder / CONFIG_FILE, {"architectures": [architecture]} | values | extra)


def write_weights(folder: Path, params: Params, config: ModelConfig, head: str) -> None:
    files = {_SAFE: params}
    if head == NO_HEAD:
        files[_SAFE] = {part: params[part] for part in params if part in BODY_PARTS}
        files[HEAD_FILE] = {part: params[part] for part in params if part not in BODY_PARTS}
    for name, parts in files.items():
        if tensors := to_torch(parts, config, with_head=head != NO_HEAD):
            write_tensors(folder / name, tensors)


def write_tensors(path: Path, tensors: dict[str, np.ndarray]) -> None:
    metadata = {"format": "pt", _CHECKSUM: str(checksum(tensors))}
    try:
        safetensors.numpy.save_file(tensors, path, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(f"Cannot write {path}: {error}") from None
    # safetensors orders the metadata at random, and equal weights should give equal files.
    with path.open("r+b") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        file.seek(8)
        file.write(json.dumps(header | {"__metadata__": metadata}, separators=(",", ":")).encode())


def checksum(tensors: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(tensors):
        total = google_crc32c.extend(total, np.ascontiguousarray(tensors[name]))
    return total


def weight_files(folder: Path) -> list[Path]:
    for name in (_SAFE, _PICKLED):
        if (folder / name).is_file():
            # A head that transformers has since saved into this folder replaces ours.
            return [*folder.glob(HEAD_FILE), folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            shards = set(read_json(index)["weight_map"].values())
            return [folder / Path(shard).name for shard in sorted(shards)]
    return []


def read_tensors(files: list[Path]) -> dict[str, np.ndarray]:
    tensors: dict[str, np.ndarray] = {}
    for path in files:
        if not path.is_file():
            raise UserError(f"{path} is missing. Copy or download the model again.")
        tensors |= _read_safe(path) if path.suffix == ".safetensors" else _read_pickled(path)
    return tensors


def _read_safe(path: Path) -> dict[str, np.ndarray]:
    try:
        with on_disk(path) as local:
            tensors = safetensors.numpy.load_file(local)
            with safetensors.safe_open(local, "numpy") as file:
                stored = (file.metadata() or {}).get(_CHECKSUM)
        if stored and stored != str(checksum(tensors)):
            raise ValueError("its checksum is wrong")
        return tensors
    except (safetensors.SafetensorError, ValueError) as error:
        raise UserError(
            f"{path} is cut off or damaged ({error}). Copy or download it again."
        ) from None


def _read_pickled(path: Path) -> dict[str, np.ndarray]:
    if not importlib.util.find_spec("torch"):
        raise UserError(
            f"{path} is a PyTorch pickle, which only PyTorch reads safely. Run: pip install torch"
        )
    import torch

    try:
        with on_disk(path) as local:
            tensors = torch.load(local, map_location="cpu", weights_only=True)
        return {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}
    except Exception:  # Unpickling fails in many ways.
        raise UserError(
            f"{path} is damaged, or holds code beside its weights, which bert-jax never runs. "
            "Download it again, or ask its author for a safetensors file."
        ) from None
