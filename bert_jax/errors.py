"""The ways a command ends early without being at fault."""


class UserError(Exception):
    """Says what was found, where, and what to do. Commands print it without a traceback."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after saving."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step:,}. Run the same command to resume.")
        self.signal_number = signal_number


def reason(error: Exception) -> str:
    """A library's complaint, short enough to quote."""
    return str(error).partition("\n")[0][:200] or type(error).__name__
