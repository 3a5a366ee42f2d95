"""The errors that end a command or a move with one line for the user."""


class InputError(ValueError):
    """A file, setting or flag that cannot be used. The message is one line, meant for the user."""


class Aborted(OSError):  # noqa: N818 (named for the outcome)
    """A robot was stopped, so its move has no result. The message is the cause, and a message's `fault`."""
