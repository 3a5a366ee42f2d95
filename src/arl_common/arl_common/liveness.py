"""Whether a process is alive, by a lock that it holds on a file.

The kernel frees the lock when the process ends, however that happens. So unlike a heartbeat, this needs no time-out,
and a busy machine cannot fake a death.
"""

import contextlib
import fcntl
import functools
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TextIO

IDLE, STOPPED = "idle", "stopped"  # the states of `ArmStatus` in which a robot keeps nobody waiting
FOLDER = ".nodes"  # of a run's folder, where its arm node looks
FAILURE = "failure"  # the file in it that says which node was the first to fail


def hold_lock(path: Path, text: str = "") -> TextIO:
    """Write `text` to `path`, and hold a lock on it for as long as the returned file is open."""
    file = path.open("w", encoding="utf-8")
    file.write(text)
    file.flush()
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def is_locked(path: Path) -> bool:
    """Tell whether a living process holds the lock on `path`."""
    try:
        with path.open("rb", buffering=0) as file:
            return _locked(file)
    except FileNotFoundError:
        return False


def watcher(path: Path, files: contextlib.ExitStack) -> Callable[[], bool]:
    """Return `is_locked` for one path, in a form that is cheap enough to ask at every joint state."""
    return functools.partial(_locked, files.enter_context(path.open("a+b", buffering=0)))


def note_failure(run: Path, text: str) -> None:
    """Tell the other nodes of a graph with an arm why it is about to end, unless an earlier failure has."""
    with contextlib.suppress(OSError), (run / FOLDER / FAILURE).open("x", encoding="utf-8") as file:
        file.write(text)


def first_failure(run: Path) -> str | None:
    """Return what `note_failure` was told."""
    try:
        return (run / FOLDER / FAILURE).read_text("utf-8") or None
    except FileNotFoundError:
        return None


def _locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False
