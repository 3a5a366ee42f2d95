"""Turning an update into one native function, and keeping it between runs.

The update is traced with its backward passes and optimiser steps, and compiled ahead of time by torch's Inductor:
with `inductor_patches`, or else as it comes. If both fail, it runs uncompiled. A build is kept only if it agrees with
the uncompiled update. A later run loads it without tracing, and does not repeat a build that failed.
"""

import abc
import contextlib
import functools
import hashlib
import inspect
import logging
import os
import re
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch
from filelock import FileLock
from torch import Tensor

from arl_common.cache import CACHE, read_entry, write_entry
from arl_common.fingerprint import fingerprint
from arl_common.optional import lacks
from arl_policy.learning import inductor_patches, update_check

logger = logging.getLogger(__name__)

_BUILDING = threading.Lock()
_OWN_SOURCES = b"".join(
    Path(file).read_bytes() for file in (__file__, inductor_patches.__file__, update_check.__file__)
)
_UNCOMPILED = "the update runs uncompiled and many times slower"
_STOCK_OPTIONS = {
    "cpp.threads": 1,
    "compile_threads": 1,
    "cpp.vec_isa_ok": True,
    "aot_inductor.precompile_headers": False,
}


class _Method(NamedTuple):
    """One way to compile an update."""

    name: str
    suffix: str  # of the file that it builds
    build: Callable[[Any, tuple[Tensor, ...], Path], Path]  # from an exported program, its inputs and an empty folder
    load: Callable[[Path], Callable[[Sequence[Tensor]], object]]
    fallback: str  # what happens if it fails


class _FailedBuildError(Exception):
    """A build failed, in this run or an earlier one. The message is the cause."""


def _build_stock(program: Any, examples: tuple[Tensor, ...], scratch: Path) -> Path:
    from torch._inductor import aoti_compile_and_package, list_options

    options = {name: value for name, value in _STOCK_OPTIONS.items() if name in list_options()}
    return Path(aoti_compile_and_package(program, package_path=str(scratch / "update.pt2"), inductor_configs=options))


def _load_stock(package: Path) -> Callable[[Sequence[Tensor]], object]:
    from torch._inductor import aoti_load_package, codecache  # noqa: F401 (torch 2.10 loads with it, unimported)

    model = aoti_load_package(str(package))
    return lambda tensors: model(*tensors)


_PATCHED = _Method(
    "Fast compilation", ".so", inductor_patches.build, inductor_patches.load, "stock compilation gives a slower update"
)
_STOCK = _Method("Stock compilation", ".pt2", _build_stock, _load_stock, _UNCOMPILED)


def compiled(
    function: Callable[..., None], tensors: Sequence[Tensor], name: str, kinds: Sequence[type]
) -> Callable[[], object]:
    """Return a call of `function(*tensors)`, which works in place.

    `name`, the classes `kinds` and the functions in its closure must identify the function.
    """
    if tensors[0].is_cuda:
        return _captured(function, tensors)
    identity = _identity(function, name, kinds)
    for method in _methods():
        try:
            library = _library(method, function, tensors, identity)
            if library is None:
                break
            return functools.partial(method.load(library), list(tensors))
        except Exception as error:  # a fault of the update itself shows again when it runs uncompiled
            _warn_once(f"{method.name} failed, so {method.fallback}: {_cause(error)}")
    return functools.partial(function, *tensors)


def _methods() -> list[_Method]:
    """Return the methods to try, in order."""
    tested = inductor_patches.TESTED_VERSIONS
    if ".".join(torch.__version__.split(".")[:2]) in tested:
        return [_PATCHED, _STOCK]
    _warn_once(
        f"Fast compilation needs one of torch {', '.join(tested)}, so with {torch.__version__} {_PATCHED.fallback}."
    )
    return [_STOCK]


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def _cause(error: Exception) -> str:
    """Return an error as one line: the C++ compiler's first complaint, or else the first line of its message."""
    if isinstance(error, _FailedBuildError):
        return str(error)
    lines = str(error).strip().splitlines() or [""]
    for line in lines[1:]:
        if re.search(r"\b(error|ld): ", line):
            return f"the C++ compiler said: {line}"
    return f"{type(error).__name__}: {lines[0]}"


def _identity(function: Callable[..., None], name: str, kinds: Sequence[type]) -> bytes:
    """Return what changes whenever the trace of `function` may, and is known without tracing."""
    called = [value for value in inspect.getclosurevars(function).nonlocals.values() if callable(value)]
    modules = [sys.modules[kind.__module__] for kind in kinds if kind not in (object, abc.ABC)]
    return fingerprint(name, called, tuple(kinds)).encode() + b"".join(map(_sources, modules))


def _sources(module: ModuleType) -> bytes:
    """Return a module's text, and for a user's own that of the modules beside it.

    This covers what a fingerprint cannot follow, such as a method that is looked up by a computed name.
    """
    file = getattr(module, "__file__", None)
    if not file:
        return os.urandom(8)  # as in a notebook, where the update is traced afresh
    if module.__name__.startswith("arl_policy."):
        return Path(file).read_bytes()
    return b"".join(path.read_bytes() for path in sorted(Path(file).parent.glob("*.py")))


def _library(method: _Method, function: Callable[..., None], tensors: Sequence[Tensor], identity: bytes) -> Path | None:
    """Return the file that `method` builds of a function, or None if building it needs a missing C++ compiler."""
    pointer = _entry(method, tensors, identity).with_suffix(".name")  # it holds the library's file name
    if library_name := read_entry(pointer):
        library = pointer.with_name(library_name.decode())
        if _is_built(library):
            return library
    if missing := lacks("compiler"):
        _warn_once(f"Without a C++ compiler, {_UNCOMPILED}. {' '.join(missing)}")
        return None
    logger.info("Preparing the update for this network and processor; it takes up to half a minute, once.")
    with _BUILDING, torch.random.fork_rng(devices=[]):
        graph = _trace(function, tensors)
        # Learners that share a step, and edits that leave the graph alone, find the same library.
        code = [getattr(part, "code", None) for part in graph.modules()]
        constants = [(name, value.dtype, value.tolist()) for name, value in graph.state_dict().items()]
        library = _entry(method, tensors, repr((code, constants)).encode())
        write_entry(pointer, library.name.encode())
        with FileLock(library.with_suffix(".lock")):  # of several processes, one compiles and the rest wait
            if not _is_built(library):
                _build(method, graph, function, tensors, library)
    return library


def _is_built(library: Path) -> bool:
    """Tell whether a library is there and whole, as loading a damaged one would crash. Raise if its build failed."""
    if read_entry(library) is not None:
        return True
    if cause := read_entry(_failure_record(library)):
        raise _FailedBuildError(cause.decode())
    return False


def _failure_record(library: Path) -> Path:
    """Return the file that says why a build failed. With another C++ compiler or other search paths, it is another."""
    compiler = shutil.which(os.environ.get("CXX", "g++"))
    installed = Path(compiler).stat().st_mtime if compiler else None
    paths = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH")]
    return library.with_suffix(f".{fingerprint(compiler, installed, paths)[:8]}.failed")


def _build(
    method: _Method, graph: Any, function: Callable[..., None], tensors: Sequence[Tensor], library: Path
) -> None:
    """Compile and check a graph, and store either the library or the cause of the failure."""
    try:
        content = _compile(method, graph, tensors)
        # The check loads a copy beside the library, since the system's temporary folder may forbid running code.
        with tempfile.NamedTemporaryFile(suffix=method.suffix, dir=library.parent) as candidate:
            Path(candidate.name).write_bytes(content)
            update_check.check_update(method.load(Path(candidate.name)), function, tensors)
    except Exception as error:
        if isinstance(error, MemoryError) or re.search("No space left|quota exceeded|signal terminated", str(error)):
            raise  # the next start may well succeed
        record = _failure_record(library)
        cause = f"{_cause(error)} (to try again, delete {record})"
        write_entry(record, cause.encode())
        raise _FailedBuildError(cause) from error
    write_entry(library, content)


def _compile(method: _Method, graph: Any, tensors: Sequence[Tensor]) -> bytes:
    """Return the content of the file that `method` builds of a graph."""
    with _empty_inductor_cache() as scratch, warnings.catch_warnings(action="ignore"):
        examples = tuple(tensor.clone() for tensor in tensors)
        return method.build(torch.export.export(graph, examples), examples, scratch).read_bytes()


@contextlib.contextmanager
def _empty_inductor_cache() -> Iterator[Path]:
    """Give Inductor an empty cache, as it reuses the files in its own unchecked. Restore the environment afterwards."""
    environment = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="arl-update-") as scratch:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = scratch
        try:
            yield Path(scratch)
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)


def _entry(method: _Method, tensors: Sequence[Tensor], identity: bytes) -> Path:
    """Return where a function of these tensors is kept, for this method, this torch and this processor."""
    shapes = [(tensor.shape, tensor.dtype) for tensor in tensors]
    key = hashlib.sha256(repr((method.name, shapes, torch.__version__, torch.__file__, _processor())).encode())
    key.update(identity + _OWN_SOURCES)
    return CACHE / "updates" / (key.hexdigest()[:24] + method.suffix)


def _processor() -> object:
    """Identify the instruction set, since machines of a cluster may share one cache."""
    from llvmlite import binding

    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def _trace(function: Callable[..., None], tensors: Sequence[Tensor]) -> Any:
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(function)(*(tensor.clone() for tensor in tensors))


def _captured(function: Callable[..., None], tensors: Sequence[Tensor]) -> Callable[[], object]:
    """Return the replay of a CUDA graph. Launching the kernels one by one would take most of the time."""
    logger.info("Compiling the update for the GPU; it takes up to half a minute.")
    fused, graph = torch.compile(_trace(function, tensors), fullgraph=True), torch.cuda.CUDAGraph()
    with _BUILDING, warnings.catch_warnings(action="ignore"):
        fused(*(tensor.clone() for tensor in tensors))
        with torch.cuda.graph(graph):
            fused(*tensors)
    return functools.partial(lambda *kept: graph.replay(), fused, tensors)  # it reads their memory, but owns none
