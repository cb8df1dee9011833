"""The ways a command ends early without being at fault."""

import errno
import os


class UserError(Exception):
    """Says what was found, where, and what to do. Commands print it without a traceback."""


class Diverged(UserError):
    def __init__(self, sign: str) -> None:
        super().__init__(
            f"{sign}: training has diverged. Earlier checkpoints are intact. Start again with a "
            "lower train.learning_rate, in another workdir if this one has checkpoints."
        )


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after saving."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step:,}. Run the same command to resume.")
        self.signal_number = signal_number


def reason(error: Exception) -> str:
    """A library's complaint, short enough to quote."""
    if (full := os.strerror(errno.ENOSPC)) in str(error):
        return full
    return str(error).partition("\n")[0][:200] or type(error).__name__
