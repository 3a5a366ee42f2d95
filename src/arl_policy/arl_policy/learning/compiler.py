"""Turning an update into one native function, and keeping it between runs.

The update is traced with its backward passes and optimiser steps, and compiled ahead of time by
torch's Inductor. A later run loads the library without tracing, or even importing the compiler.
"""

import abc
import functools
import hashlib
import logging
import math
import os
import re
import shlex
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from filelock import FileLock
from torch import Tensor

from rade_sim.cache import CACHE, read_entry, write_entry
from rade_sim.installed import lacks

logger = logging.getLogger(__name__)

_BUILDING = threading.Lock()
_TRACED_SOURCES = ("compiler.py", "gradients.py", "networks.py")
_INDUCTOR_OPTIONS = {
    "cpp.threads": 1,
    "compile_threads": 1,
    "cpp.use_decompose_tanh": True,
    "cpp.enable_tiling_heuristics": False,  # they leave the loops over an action's few values unvectorised
    "cpp.enable_floating_point_contract_flag": "fast",
    "epilogue_fusion": False,  # Inductor's batched product cannot take these graphs' epilogues
    "cpp.vec_isa_ok": True,  # trust the processor's flags, instead of a trial compilation for each
    "aot_inductor.precompile_headers": False,  # they would be used once
    "aot_inductor.allow_stack_allocation": True,
}


def compiled(
    function: Callable[..., None], tensors: Sequence[Tensor], name: str, kinds: Sequence[type]
) -> Callable[[], object]:
    """Return a call of `function(*tensors)`, which works in place.

    `name`, and the files in which the classes `kinds` are written, must identify the function.
    """
    if tensors[0].is_cuda:
        return _captured(function, tensors)
    sources = b"".join(Path(__file__).with_name(source).read_bytes() for source in _TRACED_SOURCES)
    sources += b"".join(_sources(sys.modules[kind.__module__]) for kind in kinds if kind not in (object, abc.ABC))
    pointer = _library(tensors, name.encode() + sources).with_suffix(".name")  # it holds the library's file name
    if (library := _named_library(pointer)) is None:
        if not _has_compiler():
            return functools.partial(function, *tensors)
        logger.info("Preparing the update for this network and processor; it takes up to half a minute, once.")
        library = _built(function, tensors)
        write_entry(pointer, library.name.encode())
    runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(library), 1)
    return functools.partial(runner.run, list(tensors))


def _named_library(pointer: Path) -> Path | None:
    """Return the library that a cache entry names, if both are whole. Loading a damaged one would crash."""
    if (name := read_entry(pointer)) is None:
        return None
    library = pointer.with_name(name.decode())
    return None if read_entry(library) is None else library


def _captured(function: Callable[..., None], tensors: Sequence[Tensor]) -> Callable[[], object]:
    """Return the replay of a CUDA graph. Launching the kernels one by one would take most of the time."""
    logger.info("Compiling the update for the GPU; it takes up to half a minute.")
    fused, graph = torch.compile(_trace(function, tensors), fullgraph=True), torch.cuda.CUDAGraph()
    with _BUILDING, warnings.catch_warnings(action="ignore"):
        fused(*(tensor.clone() for tensor in tensors))
        with torch.cuda.graph(graph):
            fused(*tensors)
    return functools.partial(lambda *kept: graph.replay(), fused, tensors)  # it reads their memory, but owns none


def _library(tensors: Sequence[Tensor], identity: bytes) -> Path:
    """Return where a function of these tensors is kept, for this torch and this processor."""
    shapes = [(tensor.shape, tensor.dtype) for tensor in tensors]
    key = hashlib.sha256(repr((shapes, torch.__version__, torch.__file__, _processor())).encode() + identity)
    return CACHE / "updates" / f"{key.hexdigest()[:24]}.so"


def _sources(module: ModuleType) -> bytes:
    """Return a module's text. For a user's own, add the modules beside it, in which its helpers may be."""
    if not (file := getattr(module, "__file__", None)):
        return os.urandom(8)  # as in a notebook: nothing tells that it has changed, so it is traced afresh
    ours = module.__name__.startswith("arl_policy.")
    return b"".join(path.read_bytes() for path in ([Path(file)] if ours else sorted(Path(file).parent.glob("*.py"))))


@functools.cache
def _has_compiler() -> bool:
    if missing := lacks("compiler"):
        logger.warning("Without a C++ compiler, the update runs uncompiled and many times slower. %s", *missing)
    return not missing


def _processor() -> object:
    """Identify the instruction set, since machines of a cluster may share one cache."""
    from llvmlite import binding

    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def _trace(function: Callable[..., None], tensors: Sequence[Tensor]) -> Any:
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(function)(*(tensor.clone() for tensor in tensors))


def _built(function: Callable[..., None], tensors: Sequence[Tensor]) -> Path:
    """Return the library of a function's graph. Learners that share a step, and edits that leave it alone, find it."""
    with _BUILDING:
        graph = _trace(function, tensors)
        code = [getattr(part, "code", None) for part in graph.modules()]
        constants = [(name, value.dtype, value.tolist()) for name, value in graph.state_dict().items()]
        library = _library(tensors, repr((code, constants)).encode() + Path(__file__).read_bytes())
        library.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(library.with_suffix(".lock")):  # of several processes, one compiles and the rest wait
            if read_entry(library) is None:
                write_entry(library, _compile(graph, tensors))
    return library


def _compile(graph: Any, tensors: Sequence[Tensor]) -> bytes:
    """Return the content of a graph's shared library."""
    from torch._inductor import aot_compile, cpp_builder, cpu_vec_isa, lowering
    from torch._inductor.codegen import cpp_wrapper_cpu_array_ref as wrapper
    from torch._inductor.codegen.common import KernelTemplate
    from torch._inductor.exc import CppCompileError, InductorError

    allocate, options = wrapper.CppWrapperCpuArrayRef.make_allocation, cpp_builder.BuildOptionsBase
    folders = options.get_libraries_dirs
    templates = functools.cache(KernelTemplate._template_from_string)  # else it parses them again for each product

    def allocate_once(self: Any, *args: Any, **kwargs: Any) -> Any:
        """Keep intermediate arrays between calls. The heap would cost a third of the time, and the stack is small."""
        declaration, lines = allocate(self, *args, **kwargs), self.wrapper_call._lines
        if declaration.startswith("ArrayRefTensor"):
            lines[-1] = "alignas(64) static thread_local " + lines[-1]
        return declaration

    def plain_folders(self: Any) -> list[str]:
        """Name a folder with a space in the environment. Some versions of Inductor quote it, and some do not."""
        for folder in (folder for folder in folders(self) if shlex.quote(folder) != folder):
            os.environ["LIBRARY_PATH"] = os.pathsep.join(filter(None, (folder, os.environ.get("LIBRARY_PATH"))))
        return [folder for folder in folders(self) if shlex.quote(folder) == folder]

    with (
        # Inductor reuses the files in its own cache unchecked, so it is given an empty one.
        tempfile.TemporaryDirectory(prefix="arl-update-") as scratch,
        mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=scratch),
        # These trial compilations look for bfloat16 and integer instructions, of which an update uses none.
        mock.patch.object(cpu_vec_isa.VecISA, "check_build", return_value=False),
        mock.patch.object(KernelTemplate, "_template_from_string", staticmethod(templates)),
        mock.patch.dict(lowering.lowerings, {torch.ops.aten.bmm.default: _inline_product}),
        mock.patch.object(wrapper, "MAX_STACK_ALLOCATION_SIZE", math.inf),
        mock.patch.object(wrapper.CppWrapperCpuArrayRef, "make_allocation", allocate_once),
        mock.patch.object(options, "get_libraries_dirs", plain_folders),
        warnings.catch_warnings(action="ignore"),
    ):
        examples = tuple(tensor.clone() for tensor in tensors)
        program = torch.export.export(graph, examples)
        try:
            return Path(aot_compile(program.module(), examples, options=dict(_INDUCTOR_OPTIONS))).read_bytes()
        except InductorError as error:
            if not isinstance(error.inner_exception, CppCompileError):
                raise
            lines = error.inner_exception.output.splitlines()
            cause = next((line for line in lines if re.search(r"\b(error|ld): ", line)), "")
            raise OSError(f"the C++ compiler failed: {cause}; with compile false, training needs none") from None


def _inline_product(left: Any, right: Any) -> Any:
    """Lower a batched matrix product to Inductor's own vectorised kernel instead of a call to BLAS.

    Inductor offers that kernel only under autotuning, whose choice is a matter of timing, and only
    for contiguous operands. At these sizes it is worth a copy to get it.
    """
    from torch._inductor import ir, lowering
    from torch._inductor.codegen.cpp_bmm_template import CppBmmTemplate
    from torch._inductor.kernel.mm_common import mm_args

    width = right.get_size()[-1]
    if padding := int(-width % 16):
        right = lowering.constant_pad_nd(right, [0, padding])
    *_, layout, left, right = mm_args(*map(ir.ExternKernel.require_contiguous, (left, right)))
    choices: list[Any] = []
    CppBmmTemplate.add_choices(choices, layout, [left, right])
    return lowering.slice_(choices[0].output_node(), 2, 0, width)
