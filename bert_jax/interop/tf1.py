"""Google's TF1 checkpoints, renamed to what transformers calls their tensors."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from bert_jax.errors import UserError
from bert_jax.system.storage import on_disk, read_json
from bert_jax.system.tensorflow import tensorflow

CONFIG_FILE = "bert_config.json"
_TRAINING_STATE = re.compile(r"global_step|.*/(adam_[mv]|AdamWeightDecayOptimizer(_1)?)")
_RENAMES = {
    r"^output_": "classifier/output_",  # from run_classifier.py
    r"^cls/squad": "qa_outputs",
    r"layer_(\d+)": r"layer/\1",
    r"_embeddings$": "_embeddings/weight",
    r"(kernel|output_weights)$": "weight",
    r"output_bias$": "bias",
    r"/": ".",
}


def is_checkpoint(folder: Path) -> bool:
    return (folder / CONFIG_FILE).is_file() and any(folder.glob("*.index"))


def read_config(folder: Path) -> dict[str, Any]:
    values = read_json(folder / CONFIG_FILE)
    # Google's "gelu" is the tanh approximation.
    return values | (
        {"hidden_act": "gelu_new"} if values.get("hidden_act", "gelu") == "gelu" else {}
    )


def read_tensors(folder: Path) -> dict[str, np.ndarray]:
    """Of the checkpoint with the highest step."""
    tf = tensorflow()
    latest = max(
        folder.glob("*.index"), key=lambda path: [*map(int, re.findall(r"\d+", path.name))]
    )
    try:
        with on_disk(latest, *folder.glob(f"{latest.stem}.data-*")) as index:
            reader = tf.train.load_checkpoint(str(index.with_suffix("")))
            names = reader.get_variable_to_shape_map()
            arrays = {n: reader.get_tensor(n) for n in names if not _TRAINING_STATE.fullmatch(n)}
    except (tf.errors.OpError, IndexError, RuntimeError, ValueError):
        raise UserError(
            f"The checkpoint {latest.with_suffix('')} is cut off or damaged. Copy it again."
        ) from None
    return {_renamed(name): x.T if name.endswith("kernel") else x for name, x in arrays.items()}


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name
