"""Keeps the files of different splits apart."""

import re
from collections.abc import Hashable
from pathlib import Path

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.files import expand, expand_parts, shared_depth
from bert_jax.readers.tables.tfds import is_tfds
from bert_jax.system.bucket import in_bucket
from bert_jax.system.console import say

_SPLIT_NAME = re.compile(
    r"(?<![a-z])(?:(train)(?:ing)?|(test)(?:ing|[ab])?|(val|dev|eval)(?:id|idation)?)"
    r"(?:set|data)?(?![a-z])"
)


def data_files(source: str, data: DataSettings, is_one_split: bool = False) -> list[Path]:
    """The files of a source, less those that data.eval and data.test hold out of training.

    A folder or glob that is trained on, or `is_one_split`, must not hold several splits.
    """
    is_trained_on = source in (data.train, data.noisy)
    held = _held_out(data) if is_trained_on else {}
    if is_tfds(source):
        if source in held:
            raise _nothing_left(source, held[source])
        return []
    parts = expand_parts(source)
    found = dict.fromkeys(path for part in parts for path in part)
    taken = {path: key for path in found if held and (key := held.get(_identity(path)))}
    if len(taken) == len(found):
        raise _nothing_left(source, next(iter(taken.values())))
    if is_trained_on or is_one_split:
        for part in parts:
            _refuse_several_splits(source, [path for path in part if path not in taken])
    for key in dict.fromkeys(taken.values()):
        first, *others = (path for path in taken if taken[path] == key)
        more = f" and {len(others):,} more files" if others else ""
        say(f"Not training on {first}{more}, which {key} names.")
    return [path for path in found if path not in taken]


def _held_out(data: DataSettings) -> dict[Hashable, str]:
    held: dict[Hashable, str] = {}
    for key, source in (("data.eval", data.eval), ("data.test", data.test)):
        if source:
            held |= dict.fromkeys(
                [source] if is_tfds(source) else map(_identity, expand(source)), key
            )
    return held


def _identity(path: Path) -> Hashable:
    """The same for every link to a file."""
    if in_bucket(path):
        return str(path)
    status = path.stat()
    return status.st_dev, status.st_ino


def _nothing_left(source: str, key: str) -> UserError:
    return UserError(
        f"{key} names all of {source}, which leaves nothing to train on. Give {key} other files, "
        "or unset it."
    )


def _refuse_several_splits(source: str, files: list[Path]) -> None:
    """Where most files, or their folders, are named for a split."""
    depth = shared_depth(files)
    splits: dict[int | None, Path] = {}
    count = 0
    for path in files:
        for place, name in enumerate(path.parts[depth:], depth + 1):
            if match := _SPLIT_NAME.search(name.lower()):
                splits.setdefault(match.lastindex, [path, *path.parents][len(path.parts) - place])
                count += 1
                break
    if len(splits) > 1 and count >= len(files) / 2:
        raise UserError(
            f"{source} holds several splits: {', '.join(map(str, splits.values()))}. Name one, and "
            "give the others as data.eval and data.test. To join them, list them with commas."
        )
