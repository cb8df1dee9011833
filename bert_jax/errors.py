"""The error that users can fix."""


class UserError(Exception):
    """Says what was found, where, and what to do. Commands print it without a traceback."""
