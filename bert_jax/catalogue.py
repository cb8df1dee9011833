"""The presets and sizes that ship with the package. `--help` lists them, so it is light."""

from pathlib import Path
from typing import Any


def _bert(layers: int, hidden: int) -> dict[str, Any]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": hidden // 64,
        "intermediate_size": 4 * hidden,
    }


SIZES = {
    "tiny": _bert(2, 128),
    "mini": _bert(4, 256),
    "small": _bert(4, 512),
    "medium": _bert(8, 512),
    "base": _bert(12, 768),
    "large": _bert(24, 1024),
    "albert-base": _bert(12, 768)
    | {"model_type": "albert", "embedding_size": 128, "hidden_act": "gelu_new"}
    | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0},
}


def preset_files() -> dict[str, Path]:
    package = Path(__file__).parent
    # The wheel holds the presets inside the package; a checkout holds them beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}
