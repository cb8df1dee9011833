"""Cloud Storage's client, and what makes up for a bucket's lack of folders that can be renamed."""

import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bert_jax.errors import UserError, reason

SCHEME = "gs://"
# A reader knows a folder by these files. They reach a bucket last, in this order, and leave first.
_MARKERS = ("tokenizer.json", "spiece.model", "vocab.txt", "config.json", "manifest.json")


def in_bucket(path: str | Path) -> bool:
    return str(path).startswith(SCHEME)


def client(path: str | Path) -> Any:
    return _connect(str(path).removeprefix(SCHEME).partition("/")[0])


def file_sizes(folder: Path) -> dict[str, int]:
    """Of every file below `folder`, by relative name, from one listing."""
    prefix = str(folder).removeprefix(SCHEME).rstrip("/") + "/"
    found = client(folder).find(prefix, detail=True)
    return {key.removeprefix(prefix): found[key]["size"] for key in found if key[-1] != "/"}


def publish(draft: Path, names: set[str], folder: Path) -> None:
    """Makes `folder` hold these files of `draft` and no others, one by one."""
    with writing(folder):
        for marker in reversed(_MARKERS):
            (folder / marker).unlink(missing_ok=True)
        for stale in {*file_sizes(folder)} - names:
            (folder / stale).unlink()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: send(draft / name, folder / name), names - {*_MARKERS}))
    for marker in filter(names.__contains__, _MARKERS):
        send(draft / marker, folder / marker)


def send(source: Path, target: Path) -> None:
    with writing(target) as files:
        (files.cp_file if in_bucket(source) else files.put_file)(str(source), str(target))


@contextmanager
def writing(path: Path) -> Iterator[Any]:
    with _explaining(f"write {path}"):
        yield client(path)


@functools.cache
def _connect(bucket: str) -> Any:
    import fsspec
    from etils.epath import gpath

    # Orbax's paths would go through TensorFlow wherever that is installed, and remember so.
    os.environ["EPATH_USE_TF"] = "0"
    gpath._is_tf_installed.cache_clear()
    # A remembered listing would hide what other hosts and TensorStore have written since.
    fsspec.config.conf.setdefault("gs", {})["use_listings_cache"] = False
    with _explaining(f"open {SCHEME}{bucket}"):
        files = fsspec.filesystem("gs")
        files.ls(bucket, max_results=1)
    return files


@contextmanager
def _explaining(action: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"Cannot {action}: there is no such bucket. Check its name.") from None
    except Exception as error:  # The clients' errors share no base.
        raise UserError(
            f"Cannot {action} ({reason(error)}). Check the network and your access; "
            "for credentials, run `gcloud auth application-default login`."
        ) from error
