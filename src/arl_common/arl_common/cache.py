"""Where compiled code and other derived things are kept. The folder may be deleted whenever nothing is running.

Each entry has its checksum in a file beside it. An entry that does not match it counts as missing, and is made again.
"""

import hashlib
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from arl_common.files import checksum, write_atomically

CACHE = Path(os.environ.get("ARL_CACHE") or user_cache_path("arl")).absolute()


def read_entry(path: Path) -> bytes | None:
    """Return what `write_entry` kept at `path`, or None if that is missing or damaged."""
    try:
        content, expected = path.read_bytes(), _checksum_file(path).read_bytes()
    except OSError:
        return None
    return content if checksum(content).encode() == expected else None


def write_entry(path: Path, content: bytes) -> None:
    """Keep `content` at `path`. Several processes may do so at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content, shared=True, sync=False)
    write_atomically(_checksum_file(path), checksum(content), shared=True, sync=False)


def _checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.crc")


def cached_file(key: str, suffix: str, make: Callable[[], bytes]) -> Path:
    """Return the file that `key` stands for, having made it if need be."""
    path = CACHE / "meshes" / (hashlib.sha256(key.encode()).hexdigest()[:24] + suffix)
    if read_entry(path) is None:
        write_entry(path, make())
    return path


def cached(key: str, make: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Return the arrays that `key` stands for, having called `make` for them if they are not in the cache."""

    def packed() -> bytes:
        file = io.BytesIO()
        np.savez(file, *make())
        return file.getvalue()

    with np.load(cached_file(key, ".npz", packed)) as arrays:
        return list(arrays.values())
