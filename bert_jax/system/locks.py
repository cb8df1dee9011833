"""Keeping a second run out of a folder, on disk or in a bucket."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bert_jax.errors import UserError
from bert_jax.system import bucket
from bert_jax.system.console import say

RENEWAL_SECONDS = 5  # Cloud Storage takes one write a second to an object.
LEASE_SECONDS = 30


@contextmanager
def locked(folder: Path, lock: Path) -> Iterator[Callable[[], None]]:
    """Holds the file `lock`. Gives a function that raises if another run has since taken over."""
    if bucket.in_bucket(folder):
        with _Lease(folder, lock).held() as confirm:
            yield confirm
        return
    import filelock

    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        raise _in_use(folder) from None
    with held:
        yield lambda: None


class _Lease:
    """A bucket cannot tell that a lock's holder has died, so the holder keeps writing it anew.

    Others watch for those writes, and no two clocks need agree.
    """

    def __init__(self, folder: Path, lock: Path) -> None:
        self._folder, self._lock, self._holder = folder, lock, uuid.uuid4().bytes
        self._ended = threading.Event()

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        self._take()
        (thread := threading.Thread(target=self._keep, daemon=True)).start()
        try:
            yield self._confirm
        finally:
            self._ended.set()
            thread.join()
            with suppress(UserError):  # Left behind, it only delays the next run.
                self._confirm()
                with bucket.writing(self._lock):
                    self._lock.unlink()

    def _take(self) -> None:
        generation, _ = bucket.read_latest(self._lock)
        if generation:
            say(f"{self._folder} is locked. Waiting up to {LEASE_SECONDS} s for a sign of its run.")
            deadline = time.monotonic() + LEASE_SECONDS
            while time.monotonic() < deadline and bucket.read_latest(self._lock)[0] == generation:
                time.sleep(RENEWAL_SECONDS / 5)
        for unchanged in dict.fromkeys([generation, 0]):  # It may have been released meanwhile.
            bucket.write_if_unchanged(self._holder, self._lock, unchanged)
        self._confirm()

    def _keep(self) -> None:
        while not self._ended.wait(RENEWAL_SECONDS):
            with suppress(UserError):  # The run finds out when it next confirms.
                bucket.write_if_unchanged(self._holder, self._lock, self._own_generation())

    def _confirm(self) -> None:
        self._own_generation()

    def _own_generation(self) -> int:
        generation, holder = bucket.read_latest(self._lock)
        if holder != self._holder:
            raise _in_use(self._folder)
        return generation


def _in_use(folder: Path) -> UserError:
    return UserError(f"Another run is using {folder}. Stop it, or wait.")
