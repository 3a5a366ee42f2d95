"""Writing a file whole or not at all, and telling later whether it still is."""

import os
import shutil
import zlib
from pathlib import Path


def checksum(content: bytes) -> str:
    """Return the length and the CRC-32 of `content`. They show damage and mix-ups, not forgery."""
    return f"{len(content)}-{zlib.crc32(content):08x}"


def write_atomically(path: Path, content: bytes | str, shared: bool = False, sync: bool = True) -> None:
    """Replace `path` with `content`. If that fails, or the process is killed, the old file stays whole.

    A `shared` file may be written by several processes at once. Without `sync`, a power cut may damage the file.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial" if shared else f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
