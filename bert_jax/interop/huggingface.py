"""The config and weights of a Hugging Face folder."""

import dataclasses
from pathlib import Path
from typing import Any

import safetensors.numpy

from bert_jax.errors import UserError
from bert_jax.interop.names import to_torch, torch_layout, torch_name
from bert_jax.model.bert import Params, by_path, from_paths
from bert_jax.model.config import ModelConfig
from bert_jax.storage import write_json

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"


def write_config(folder: Path, config: ModelConfig, head: str, extra: dict[str, Any]) -> None:
    identity = {"architectures": [f"Bert{head}"], "model_type": "bert"}
    write_json(folder / CONFIG_FILE, identity | dataclasses.asdict(config) | extra)


def write_weights(folder: Path, params: Params) -> None:
    safetensors.numpy.save_file(to_torch(params), folder / WEIGHTS_FILE, {"format": "pt"})


def read_weights(folder: Path, shapes: Params) -> Params:
    try:
        tensors = safetensors.numpy.load_file(folder / WEIGHTS_FILE)
    except safetensors.SafetensorError as error:
        raise UserError(f"{folder / WEIGHTS_FILE} is damaged ({error}).") from None

    return from_paths(
        {path: torch_layout(path, tensors[torch_name(path)]) for path in by_path(shapes)}
    )
