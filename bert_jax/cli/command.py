"""How a command shows its result, and how it ends."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
import types
from collections.abc import Callable
from typing import Any

from bert_jax.errors import Interrupted, UserError
from bert_jax.system.console import say
from bert_jax.system.storage import to_json


def show(result: Any) -> None:
    print(to_json(result, indent=2))


def run(main: Callable[[], None]) -> None:
    """A user's mistake becomes a short message and a non-zero exit."""
    # Searching the libraries' objects for garbage, as they load and again at exit, finds none and
    # slows every short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _hush_abandoned_transfers()
    # Whatever the locale, a file or a pipe gets UTF-8. A terminal shows what it can.
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        main()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except (UserError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        sys.exit(f"Error: {error}" + ". Make room, then run the same command again." * full)
    except MemoryError:
        sys.exit("Error: out of memory. Use less data at once, or a smaller model.")
    except KeyboardInterrupt as stop:
        say(str(stop) or "Stopped.")
        sys.exit(128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT))


def _hush_abandoned_transfers() -> None:
    """When a checkpoint fails, each array still under way would print a traceback of its own, and
    bury the one message that says what to do."""

    def hook(event: Any) -> None:
        is_transfer = isinstance(event.object, types.CoroutineType)
        if not is_transfer and str(event.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(event)

    sys.unraisablehook = hook
    for library in ("absl", "asyncio"):
        logging.getLogger(library).addFilter(lambda record: not record.exc_info)
