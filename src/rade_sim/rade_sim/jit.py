"""Compiling kernels with numba."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from rade_sim.cache import CACHE

Function = TypeVar("Function", bound=Callable[..., Any])

# numba notices a change to a kernel's own file, but not to the kernels and constants that it uses.
_SHARED_SOURCES = [
    Path(__file__),
    Path(__file__).with_name("messages.py"),
    *sorted(Path(__file__).with_name("kernels").glob("*.py")),
]
SHARED_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SHARED_SOURCES)).hexdigest()[:16]


def kernel(function: Function, inlined: bool = True) -> Function:
    """Compile `function` on its first call, and keep the result between runs.

    A kernel allocates nothing: its caller passes the arrays to fill. That lets numba leave out
    reference counting, which otherwise costs more than the arithmetic in small functions.
    """
    before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE / "kernels" / SHARED_DIGEST)
    try:
        options = {
            "cache": True,
            "error_model": "numpy",
            "fastmath": {"contract"},
            "_nrt": False,
            "forceinline": inlined,
        }
        return cast(Function, numba.njit(**options)(function))
    finally:
        numba.config.CACHE_DIR = before


def routine(function: Function) -> Function:
    """Compile a `kernel` that is too large to be copied into each of its callers."""
    return kernel(function, inlined=False)
