"""Where compiled code and other derived things are kept. The folder may be deleted whenever nothing is running."""

import hashlib
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from rade_sim.files import write_atomically

CACHE = Path(os.environ.get("ARL_CACHE") or user_cache_path("arl")).absolute()


def cached_file(key: str, suffix: str, make: Callable[[], bytes]) -> Path:
    """Return the file that `key` stands for, having made it if need be."""
    path = CACHE / "meshes" / (hashlib.sha256(key.encode()).hexdigest()[:24] + suffix)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, make(), shared=True)
    return path


def cached(key: str, make: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Return the arrays that `key` stands for."""

    def packed() -> bytes:
        np.savez(file := io.BytesIO(), *make())
        return file.getvalue()

    with np.load(cached_file(key, ".npz", packed)) as arrays:
        return list(arrays.values())
