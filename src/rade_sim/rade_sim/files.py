"""Writing a file whole, or not at all."""

import os
import shutil
from pathlib import Path


def write_atomically(path: Path, content: bytes | str, shared: bool = False) -> None:
    """Replace `path` with `content`. If that fails, or the process is killed, the old file stays whole.

    A `shared` file may be written by several processes at once.
    """
    partial = path.with_name(f".{path.name}{f'.{os.getpid()}' * shared}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
