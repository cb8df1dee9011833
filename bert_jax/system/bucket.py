"""Cloud Storage's client, and what makes up for a bucket's lack of folders that can be renamed."""

import functools
import logging
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bert_jax.errors import UserError, reason

SCHEME = "gs://"
# For how long a write is tried again. Other hosts wait for a checkpoint's leader for 300 s, and
# gcsfs spends half a minute on each try.
PATIENCE_SECONDS = 120
_PAUSE_SECONDS = 1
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


def stored_checksum(path: Path) -> str:
    """Cloud Storage computes one for every object."""
    found = client(path).info(str(path))
    return f"{found['size']} {found['crc32c']}"


def read_latest(path: Path) -> tuple[int, bytes]:
    """An object's generation, which each write changes, and its content. 0 means it is absent."""
    files = client(path)
    with _explaining(f"read {path}"), suppress(FileNotFoundError):
        return int(files.info(str(path))["generation"]), files.cat_file(str(path))
    return 0, b""


def write_if_unchanged(content: bytes, target: Path, generation: int) -> None:
    from gcsfs.retry import GenerationMismatchError

    with writing(target) as files, suppress(FileExistsError, GenerationMismatchError):
        files.pipe_file(str(target), content, if_generation_match=generation)


def publish(draft: Path, names: set[str], folder: Path) -> None:
    """Sends these files of `draft` to `folder`, one by one."""
    with writing(folder):
        for marker in filter(names.__contains__, reversed(_MARKERS)):
            (folder / marker).unlink(missing_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: send(draft / name, folder / name), names - {*_MARKERS}))
    for marker in filter(names.__contains__, _MARKERS):
        send(draft / marker, folder / marker)


def send(source: Path, target: Path) -> None:
    with writing(target) as files:
        copy = files.cp_file if in_bucket(source) else files.put_file
        _outlasting_an_outage(lambda: copy(str(source), str(target)), PATIENCE_SECONDS)


def send_bytes(content: bytes, target: Path, patience_seconds: float) -> None:
    with writing(target) as files:
        _outlasting_an_outage(lambda: files.pipe_file(str(target), content), patience_seconds)


def _outlasting_an_outage(write: Callable[[], object], seconds: float) -> None:
    """gcsfs gives up after six attempts, and has no setting for more."""
    from gcsfs.retry import is_retriable

    deadline = time.monotonic() + seconds
    while True:
        try:
            write()
            return
        except Exception as error:
            passing = is_retriable(error) or isinstance(error, TimeoutError)
            if not passing or time.monotonic() >= deadline:
                raise
        time.sleep(_PAUSE_SECONDS)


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
    # It logs a traceback for each request that it gives up, and then raises the error too.
    logging.getLogger("gcsfs").addFilter(lambda record: not record.exc_info)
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
