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
import shlex
import shutil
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

from rade_sim.cache import CACHE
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
        return functools.partial(torch.compile(_trace(function, tensors), fullgraph=True), *tensors)
    sources = b"".join(Path(__file__).with_name(source).read_bytes() for source in _TRACED_SOURCES)
    sources += b"".join(_sources(sys.modules[kind.__module__]) for kind in kinds if kind not in (object, abc.ABC))
    shapes = [(tensor.shape, tensor.dtype) for tensor in tensors]
    key = hashlib.sha256(repr((name, shapes, torch.__version__, torch.__file__, _processor())).encode() + sources)
    library = CACHE / "updates" / f"{key.hexdigest()[:24]}.so"
    if not library.exists():
        if not _has_compiler():
            return functools.partial(function, *tensors)
        logger.info("Compiling the update for this network and processor; it takes about half a minute, once.")
        library.parent.mkdir(parents=True, exist_ok=True)
        with _BUILDING, FileLock(library.with_suffix(".lock")):  # of several processes, one compiles and the rest wait
            if not library.exists():
                _build(function, tensors, library)
    runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(library), 1)
    return functools.partial(runner.run, list(tensors))


def _sources(module: ModuleType) -> bytes:
    """Return a module's text. For a user's own, add the modules beside it, in which its helpers may be."""
    if not (file := getattr(module, "__file__", None)):
        return os.urandom(8)  # as in a notebook: nothing tells that it has changed, so it is compiled afresh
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


def _trace(function: Callable[..., None], tensors: Sequence[Tensor]) -> torch.nn.Module:
    from torch.fx.experimental.proxy_tensor import make_fx

    graph: torch.nn.Module = make_fx(function)(*(tensor.clone() for tensor in tensors))
    return graph


def _build(function: Callable[..., None], tensors: Sequence[Tensor], library: Path) -> None:
    from torch._inductor import aot_compile, cpp_builder, lowering
    from torch._inductor.codegen import cpp_wrapper_cpu_array_ref as wrapper

    allocate, options = wrapper.CppWrapperCpuArrayRef.make_allocation, cpp_builder.BuildOptionsBase
    folders = options.get_libraries_dirs  # Inductor leaves these unquoted, and a path may hold a space

    def allocate_once(self: Any, *args: Any, **kwargs: Any) -> Any:
        """Keep intermediate arrays between calls. The heap would cost a third of the time, and the stack is small."""
        declaration, lines = allocate(self, *args, **kwargs), self.wrapper_call._lines
        if declaration.startswith("ArrayRefTensor"):
            lines[-1] = "alignas(64) static thread_local " + lines[-1]
        return declaration

    with (
        tempfile.TemporaryDirectory(dir=library.parent) as folder,
        mock.patch.dict(lowering.lowerings, {torch.ops.aten.bmm.default: _inline_product}),
        mock.patch.object(wrapper, "MAX_STACK_ALLOCATION_SIZE", math.inf),
        mock.patch.object(wrapper.CppWrapperCpuArrayRef, "make_allocation", allocate_once),
        mock.patch.object(options, "get_libraries_dirs", lambda self: list(map(shlex.quote, folders(self)))),
        warnings.catch_warnings(action="ignore"),
    ):
        examples = tuple(tensor.clone() for tensor in tensors)
        program = torch.export.export(_trace(function, tensors), examples)
        built = aot_compile(program.module(), examples, options=dict(_INDUCTOR_OPTIONS))
        Path(shutil.copy(str(built), folder)).replace(library)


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
