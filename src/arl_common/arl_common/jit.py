"""Compiling kernels with numba, and caching them between runs.

Numba notices a change to a kernel's own file, but not to the kernels and constants that it uses from other files.
So each kernel is cached under a fingerprint of all that it refers to, which is taken on its first call.
"""

import contextlib
import functools
import logging
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba

from arl_common.cache import CACHE
from arl_common.fingerprint import fingerprint

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_FOLDER_LOCK = threading.Lock()


@functools.cache
def _warn_of_stock_numba(cause: str) -> None:
    logger.warning(
        "Kernels start and run slower with numba %s, which is used as it comes: %s.", numba.__version__, cause
    )


@functools.cache
def _internals() -> ModuleType | None:
    """Return the module that uses numba's private parts, or None if this numba does not suit it."""
    try:
        from arl_common import numba_internals
    except ImportError as error:
        _warn_of_stock_numba(str(error))
        return None
    return numba_internals


@contextlib.contextmanager
def _cache_folder(folder: Path) -> Iterator[None]:
    """Have the numba caches that are made meanwhile use `folder`."""
    with _CACHE_FOLDER_LOCK:
        previous = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder)
        try:
            yield
        finally:
            numba.config.CACHE_DIR = previous


def _named_tuples(types: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield the module and the fields of each named tuple in a signature. The signature's text has neither."""
    for member in types:
        if isinstance(member, numba.types.BaseNamedTuple):
            yield member.instance_class.__module__, member.fields
        if isinstance(member, numba.types.BaseTuple):
            yield from _named_tuples(member)


def _enable_cache(dispatcher: Any, compile_: Callable[[Any], Any], signature: Any) -> Callable[[Any], Any]:
    """Give a kernel its cache for one signature, and return the function that compiles or loads it."""
    versions = (numba.__version__, sys.implementation.cache_tag)
    digest = fingerprint(dispatcher, dispatcher.py_func.__module__, list(_named_tuples(signature)), versions)
    if internals := _internals():
        try:
            with _cache_folder(CACHE / "kernels"):
                return functools.partial(internals.SharedCache(dispatcher, digest).compile_or_load, compile_)
        except (AttributeError, TypeError) as error:
            _warn_of_stock_numba(str(error))
    folder = CACHE / "kernels" / digest
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # if it cannot write here, numba takes a folder that ignores the digest
    with _cache_folder(folder):
        dispatcher.enable_caching()  # what `cache=True` does
    return compile_


def _cache_on_first_use(dispatcher: Any) -> None:
    """Put off the choice of a kernel's cache until all that it refers to has been defined."""
    compile_ = dispatcher.compile

    @functools.cache
    def compile_cached(signature: Any) -> Any:
        try:
            compile_or_load = _enable_cache(dispatcher, compile_, signature)
        except (OSError, RuntimeError):  # no folder can be written, or the kernel has no source file
            compile_or_load = compile_
        return compile_or_load(signature)

    dispatcher.compile = compile_cached


def _options() -> dict[str, Any]:
    internals = _internals()
    return internals.OPTIONS if internals else {}


def glue(function: Function) -> Function:
    """Compile a closure that only calls kernels. It is cached only as a part of the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, **_options())(function))


def kernel(function: Function, inlined: bool = True) -> Function:
    """Compile `function` on its first call, and keep the result between runs.

    A kernel allocates nothing: its caller passes the arrays to fill. That lets numba leave out
    reference counting, which otherwise costs more than the arithmetic in small functions.
    """
    dispatcher = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=inlined, **_options())(function)
    if hasattr(dispatcher, "compile"):  # with NUMBA_DISABLE_JIT, it is the plain function
        _cache_on_first_use(dispatcher)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """Compile a `kernel` that is too large to be copied into each of its callers."""
    return kernel(function, inlined=False)
