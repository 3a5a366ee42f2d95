"""Compiling kernels with numba."""

import contextlib
import functools
import hashlib
import io
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from rade_sim.cache import CACHE, read_entry, write_entry

Function = TypeVar("Function", bound=Callable[..., Any])

# numba notices a change to a kernel's own file, but not to the kernels and constants that it uses.
_SHARED_SOURCES = [
    Path(__file__),
    Path(__file__).with_name("messages.py"),
    *sorted(Path(__file__).with_name("kernels").glob("*.py")),
]
SHARED_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SHARED_SOURCES)).hexdigest()[:16]
WAIT_SECONDS = 60  # for another process that is compiling the same kernel


@functools.cache
def _explain_the_pause() -> None:
    if sys.stderr.isatty():
        print("Compiling kernels for this processor; it takes some seconds, once.", file=sys.stderr)


class _KernelFiles:
    """The compiled forms of one kernel, in a cache entry each. Numba's own files would be loaded even if damaged."""

    def __init__(self, stem: Path, source_stamp: object) -> None:
        self._stem, self._source_stamp = stem, source_stamp

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).hexdigest()[:16]
        return Path(f"{self._stem}.{digest}.nbc")

    def load(self, key: object) -> Any:
        """Return the form for numba's `key`, which names the signature and the processor, or None."""
        if (content := read_entry(self._path(key))) is None:
            return None
        file = io.BytesIO(content)
        if pickle.load(file) != self._source_stamp:  # what follows may then name classes that no longer exist
            return None
        kept_key, data = pickle.load(file)
        return data if kept_key == key else None

    def save(self, key: object, data: Any) -> None:
        """Keep the form for `key`."""
        write_entry(self._path(key), pickle.dumps(self._source_stamp) + dumps((key, data)))


class _SharedCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, for many processes that start at once: one of them compiles a kernel, and the others wait."""

    def __init__(self, dispatcher: Any) -> None:
        before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE / "kernels" / SHARED_DIGEST)
        try:
            super().__init__(dispatcher.py_func)
        finally:
            numba.config.CACHE_DIR = before
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = _KernelFiles(stem, self._impl.locator.get_source_stamp())
        self._lock_file = Path(self.cache_path, f"{dispatcher.__name__}.lock")
        self._compile, dispatcher.compile, dispatcher._cache = dispatcher.compile, self._compile_or_load, self

    def _compile_or_load(self, signature: Any) -> Any:
        with global_compiler_lock, contextlib.ExitStack() as self._held:
            return self._compile(signature)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return a kept kernel, without first loading numba's compiler, which takes longer than all else."""
        if (kept := self._load_overload(signature, context)) is not None:
            return kept
        from filelock import FileLock

        _explain_the_pause()
        with contextlib.suppress(TimeoutError):
            self._held.enter_context(FileLock(self._lock_file, timeout=WAIT_SECONDS))
        return super().load_overload(signature, context)


def kernel(function: Function, inlined: bool = True) -> Function:
    """Compile `function` on its first call, and keep the result between runs.

    A kernel allocates nothing: its caller passes the arrays to fill. That lets numba leave out
    reference counting, which otherwise costs more than the arithmetic in small functions.
    """
    dispatcher = numba.njit(error_model="numpy", fastmath={"contract"}, _nrt=False, forceinline=inlined)(function)
    if not numba.config.DISABLE_JIT:
        _SharedCache(dispatcher)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """Compile a `kernel` that is too large to be copied into each of its callers."""
    return kernel(function, inlined=False)
