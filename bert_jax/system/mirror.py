"""A folder of growing files, of which a bucket gets copies."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from bert_jax.errors import UserError
from bert_jax.system import bucket
from bert_jax.system.bucket import in_bucket
from bert_jax.system.console import say
from bert_jax.system.storage import file_sizes


class Mirror(ExitStack):
    """A `local` folder for files that grow. A bucket cannot append, so they are sent whole.

    A failure is only reported: the next sending makes up for it.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.local = self._folder = folder
        self._sending: Future[None] | None = None
        self._failing_since: float | None = None
        if in_bucket(folder):
            self.local = Path(self.enter_context(TemporaryDirectory()))
            self._thread = self.enter_context(ThreadPoolExecutor(1))
            self.callback(self.send)

    def send_in_background(self) -> None:
        if in_bucket(self._folder) and (self._sending is None or self._sending.done()):
            self._sending = self._thread.submit(self._upload, time.monotonic())

    def send(self) -> None:
        """Waits for the files to arrive, through the first minutes of an outage."""
        if in_bucket(self._folder):
            deadline = (self._failing_since or time.monotonic()) + bucket.PATIENCE_SECONDS
            self._thread.submit(self._upload, deadline).result()

    def _upload(self, deadline: float) -> None:
        started = time.monotonic()
        try:
            for name in file_sizes(self.local):
                content, target = (self.local / name).read_bytes(), self._folder / name
                bucket.send_bytes(content, target, deadline - time.monotonic())
        except UserError as error:
            if self._failing_since is None:
                self._failing_since = started
                say(f"The bucket lacks the latest metrics, and the run goes on. {error}")
        else:
            if self._failing_since is not None:
                self._failing_since = None
                say("The bucket has all metrics again.")
