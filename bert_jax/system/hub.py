"""Finds a model's files: in a folder, or on the Hugging Face hub."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from bert_jax.errors import UserError
from bert_jax.system.storage import as_path

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = {".bin", ".ckpt", ".json", ".model", ".safetensors", ".txt"}
_TIMEOUT_SECONDS = 10


def local_folder(source: str | Path, patterns: Sequence[str]) -> Path:
    """Returns `source` if it is a folder, else downloads that hub model's matching files."""
    path = as_path(source).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise UserError(f"{source} is a file. Give the folder that holds the model.")
    if _is_plainly_a_path(str(source)):
        raise UserError(f"{source} does not exist. Check the path, or give a hub name.")
    return _download(str(source), patterns)


def _is_plainly_a_path(source: str) -> bool:
    owner, slash, _ = source.partition("/")
    return (
        not _HUB_NAME.fullmatch(source)
        or Path(source).suffix in _FILE_SUFFIXES
        or (bool(slash) and Path(owner).is_dir())
    )


def _download(name: str, patterns: Sequence[str]) -> Path:
    import huggingface_hub
    from huggingface_hub.utils import tqdm

    class LateBar(tqdm):
        """Files that are already here need no progress bar."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 1})

    fetch = partial(
        huggingface_hub.snapshot_download, name, allow_patterns=list(patterns), tqdm_class=LateBar
    )
    # The hub's HTTP library, and so the type of its errors, varies by version.
    try:
        # `snapshot_download` has no time limit of its own on a network that stays silent.
        huggingface_hub.model_info(name, timeout=_TIMEOUT_SECONDS)
    except Exception as error:
        with suppress(OSError, ValueError):
            return Path(fetch(local_files_only=True))
        raise _explain(name, error) from error
    try:
        return Path(fetch())
    except Exception as error:
        raise _explain(name, error) from error


def _explain(name: str, error: Exception) -> UserError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        return UserError(
            f"{name} is neither a folder nor a model that the Hugging Face hub offers. "
            "Check the spelling; for a private or gated model, run `hf auth login`."
        )
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    return UserError(
        f"{name} is not a folder, and could not be fetched from the Hugging Face hub ({reason}). "
        "Check the network, or give a local folder."
    )
