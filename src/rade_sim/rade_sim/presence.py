"""Whether a process is alive, by a lock that it holds on a file.

The kernel frees the lock when the process ends, however that happens. So unlike a heartbeat, this needs no time-out,
and a busy machine cannot fake a death.
"""

import fcntl
from pathlib import Path
from typing import TextIO

FOLDER = ".nodes"  # of a run's folder, where its arm node looks


def announce(path: Path, text: str = "") -> TextIO:
    """Be present at `path` for as long as the returned file is open."""
    file = path.open("w", encoding="utf-8")
    file.write(text)
    file.flush()
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def present(path: Path) -> bool:
    """Tell whether a living process has announced itself at `path`."""
    try:
        with path.open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError) as error:
        return isinstance(error, BlockingIOError)
    return False
