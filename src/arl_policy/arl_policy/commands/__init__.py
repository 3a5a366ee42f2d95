"""The subcommands of `arl`. Each module has `add_arguments(parser)` and `main(given)`."""

import contextlib
from collections.abc import Iterator

from rade_sim.inputs import InputError


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into a line that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed; in the project's folder, run: pip install '.[{extra}]'"
        ) from None
