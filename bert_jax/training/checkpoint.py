"""Resumable state, saved by Orbax in the background. It restores on any number of devices."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from bert_jax.errors import UserError, reason
from bert_jax.model.bert import Params
from bert_jax.system.bucket import in_bucket
from bert_jax.system.storage import read_json
from bert_jax.system.writing import sync_folder
from bert_jax.training.step import State

Item = TypeVar("Item")
_CHECKSUMS = "checksums"


def read_params(folder: Path, step: int, item: str = "params") -> Params:
    """A checkpoint's parameters on the host, without disturbing a run that is still going."""
    path = folder.resolve() / str(step) / item
    with _reading(path.parent), ocp.PyTreeCheckpointer() as reader:
        # The checkpointer's own `metadata` would warn that this item is not a whole step.
        shapes = ocp.PyTreeCheckpointHandler().metadata(epath.Path(str(path)))
        on_host = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), shapes.tree)
        params = reader.restore(str(path), restore_args=on_host)
        _verify({item: params}, read_json(path.parent / "progress" / "metadata"))
    return params


class Checkpoints:
    def __init__(self, folder: Path, keep: int) -> None:
        self._folder, self._saving = folder, False
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep,
            cleanup_tmp_directories=True,
            async_options=ocp.AsyncOptions(post_finalization_callback=self._sync_drafts),
        )
        self._manager = ocp.CheckpointManager(str(folder.resolve()), options=options)

    def save(self, step: int, state: State, progress: dict[str, Any], best: Params | None) -> None:
        """`best` holds the parameters of an earlier step that scored better."""
        parts = state._asdict() | ({"best": best} if best else {})
        items = {name: ocp.args.StandardSave(part) for name, part in parts.items()}
        progress = progress | {_CHECKSUMS: {name: _checksum(parts[name]) for name in parts}}
        with self._writing():
            arguments = ocp.args.Composite(progress=ocp.args.JsonSave(progress), **items)
            self._manager.save(step, args=arguments, force=True)
        self._saving = True

    def watching(self, items: Iterable[Item]) -> Iterator[Item]:
        """Passes items through, and raises as soon as a save has failed in the background."""
        for item in items:
            if self._saving and not self._manager.is_saving_in_progress():
                self.wait()
            yield item

    def wait(self) -> None:
        """Until the latest save is whole."""
        self._saving = False
        with self._writing():
            self._manager.wait_until_finished()

    def restore(self, step: int, layout: State) -> tuple[State, dict[str, Any], Params | None]:
        items = {name: ocp.args.StandardRestore(part) for name, part in layout._asdict().items()}
        with _reading(self._folder / str(step)):
            arguments = ocp.args.Composite(progress=ocp.args.JsonRestore(), **items)
            saved = self._manager.restore(step, args=arguments)
            _verify({name: saved[name] for name in items}, notes := saved["progress"])
            if notes["step"] != step:
                raise ValueError(f"it holds step {notes['step']}")
        has_best = (
            "best" in notes.pop(_CHECKSUMS, ()) or (self._folder / str(step) / "best").exists()
        )
        best = read_params(self._folder, step, "best") if has_best else None
        return State(saved["params"], saved["optimizer"]), notes, best

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._writing():
            self._manager.close()

    def _sync_drafts(self) -> None:
        """Orbax calls this before it gives a checkpoint its number and deletes older ones."""
        if not in_bucket(self._folder):
            for path in self._folder.iterdir():
                if path.is_dir() and not path.name.isdigit():
                    sync_folder(path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax and TensorStore raise many kinds.
            raise UserError(
                f"Saving a checkpoint in {self._folder} failed ({reason(error)}). Earlier ones "
                "are intact: check the disk, then run the same command again."
            ) from error


def _checksum(tree: Any) -> int:
    """The sum of all 32-bit words, which no sharding changes. Orbax checks only its own index."""

    def total(leaf: Any) -> int:
        if jax.default_backend() == "cpu" and jax.process_count() == 1:
            leaf = np.asarray(leaf)  # which spares compiling
        return int(leaf.view(np.uint32).sum(dtype=np.uint32))

    return sum(map(total, jax.tree.leaves(tree))) % 2**32


def _verify(parts: dict[str, Any], notes: dict[str, Any]) -> None:
    for name, stored in notes.get(_CHECKSUMS, {}).items():
        if name in parts and _checksum(parts[name]) != stored:
            raise ValueError(f"the checksum of {name} is wrong")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UserError(
            f"The checkpoint {path} cannot be read ({reason(error)}). "
            "Move it away to use the one before."
        ) from error
