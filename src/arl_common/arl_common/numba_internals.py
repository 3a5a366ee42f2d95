"""Every use of numba's private parts: a cache that is safer and loads sooner, and kernels without reference counting.

Importing this module raises ImportError unless numba has a version that has been run, and has those parts.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.options import DefaultOptions
from numba.core.serialize import dumps

from arl_common.cache import read_entry, write_entry

TESTED_VERSIONS = ("0.68",)
OPTIONS = {"_nrt": False}  # no reference counting
WAIT_SECONDS = 60  # for another process that is compiling the same kernel

if ".".join(numba.__version__.split(".")[:2]) not in TESTED_VERSIONS:
    raise ImportError(f"it is not among the tested versions ({', '.join(TESTED_VERSIONS)})")
for _owner, _name in ((FunctionCache, "_load_overload"), (FunctionCache, "load_overload"), (DefaultOptions, "_nrt")):
    if not hasattr(_owner, _name):
        raise ImportError(f"{_owner.__name__} has no {_name}")


@functools.cache
def _explain_the_pause() -> None:
    if sys.stderr.isatty():
        print("Compiling kernels for this processor; it takes some seconds, once.", file=sys.stderr)


class _KernelFiles:
    """The compiled forms of one kernel, in a cache entry each. Numba's own files would be loaded even if damaged."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(f"{self._stem}.{digest}.nbc")

    def load(self, key: object) -> Any:
        """Return the form for numba's `key`, which names the signature and the processor, or None."""
        content = read_entry(self._path(key))
        if content is None:
            return None
        stored_key, data = pickle.loads(content)
        return data if stored_key == key else None

    def save(self, key: object, data: Any) -> None:
        """Store the form for `key`."""
        write_entry(self._path(key), dumps((key, data)))


class SharedCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, for many processes that start at once: one of them compiles a kernel, and the others wait."""

    def __init__(self, dispatcher: Any, digest: str) -> None:
        """Become the cache of `dispatcher`, in numba's present cache folder. `digest` identifies the kernel."""
        super().__init__(dispatcher.py_func)
        if not hasattr(self, "_cache_file") or not hasattr(dispatcher, "_cache"):
            raise AttributeError("its cache has no _cache_file, or its dispatcher no _cache")
        stem = Path(self.cache_path, f"{dispatcher.__name__}.{digest}")
        self._cache_file = _KernelFiles(stem)
        self._lock_file = Path(f"{stem}.lock")
        dispatcher._cache = self

    def compile_or_load(self, compile_: Callable[[Any], Any], signature: Any) -> Any:
        """Call the dispatcher's `compile_`, and then release the file lock, if it took that."""
        with global_compiler_lock, contextlib.ExitStack() as self._held:
            return compile_(signature)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return a stored kernel, without first loading numba's compiler, which takes longer than all else."""
        stored = self._load_overload(signature, context)
        if stored is not None:
            return stored
        from filelock import FileLock

        _explain_the_pause()
        with contextlib.suppress(TimeoutError):
            self._held.enter_context(FileLock(self._lock_file, timeout=WAIT_SECONDS))
        return super().load_overload(signature, context)
