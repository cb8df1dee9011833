"""The config and weights of a Hugging Face folder. Reading one never runs code from it."""

import dataclasses
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from bert_jax.errors import UserError
from bert_jax.interop.names import BODY_PARTS, to_torch
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.storage import on_disk, read_json, write_json

CONFIG_FILE = "config.json"
HEAD_FILE = "head.safetensors"  # a head for which transformers has no class
NO_HEAD = "Model"
_SAFE, _PICKLED = "model.safetensors", "pytorch_model.bin"
# What to download, in order of preference.
WEIGHT_PATTERNS = (("model*.safetensors*", HEAD_FILE), ("pytorch_model*.bin*",))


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
    try:
        safetensors.numpy.save_file(tensors, path, {"format": "pt"})
    except safetensors.SafetensorError as error:
        raise OSError(f"Cannot write {path}: {error}") from None


def weight_files(folder: Path) -> list[Path]:
    for name in (_SAFE, _PICKLED):
        if (folder / name).is_file():
            return [folder / name, *folder.glob(HEAD_FILE)]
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
            return safetensors.numpy.load_file(local)
    except safetensors.SafetensorError as error:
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
