"""Every use of Inductor's private parts. They make an update compile sooner and run faster than stock AOTInductor does.

Whatever goes wrong here raises, and `compiler` then does without this module.
"""

import contextlib
import functools
import inspect
import math
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

TESTED_VERSIONS = ("2.10", "2.11", "2.13", "2.14")  # of torch

_OPTIONS = {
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
_ARRAY_DECLARATION = re.compile(r"\s*\w+ \w+_storage\[\d+\];")


def build(program: Any, examples: tuple[Tensor, ...], scratch: Path) -> Path:
    """Compile an exported program, and return its shared library. It may change the process's environment."""
    from torch._inductor import aot_compile

    counts: Counter[str] = Counter()
    with _patched(counts):
        library = Path(aot_compile(program.module(), examples, options=dict(_OPTIONS)))
    if any(node.target == torch.ops.aten.bmm.default for node in program.graph.nodes):
        for patch in ("inline products", "static arrays"):  # a product needs an array for its result
            if not counts[patch]:
                raise RuntimeError(f"the patch for {patch} had no effect")
    for source in scratch.rglob("*.cpp"):
        if any(map(_ARRAY_DECLARATION.match, source.read_text().splitlines())):
            raise RuntimeError("the patch for static arrays left some on the stack, which they could overflow")
    return library


def load(library: Path) -> Callable[..., object]:
    """Return the function in a shared library, without importing Inductor. It takes a list of tensors."""
    return torch._C._aoti.AOTIModelContainerRunnerCpu(str(library), 1).run


@contextlib.contextmanager
def _patched(counts: Counter[str]) -> Iterator[None]:
    """Patch Inductor meanwhile, and count how often the patches that make the update faster take effect."""
    from torch._inductor import cpp_builder, cpu_vec_isa, lowering
    from torch._inductor.codegen import cpp_wrapper_cpu_array_ref as wrapper
    from torch._inductor.codegen.common import KernelTemplate, device_codegens, init_backend_registration

    init_backend_registration()
    allocate = wrapper.CppWrapperCpuArrayRef.make_allocation
    library_folders = cpp_builder.BuildOptionsBase.get_libraries_dirs

    def allocate_once(self: Any, *args: Any, **kwargs: Any) -> Any:
        """Keep intermediate arrays between calls. The heap would cost a third of the time, and the stack is small."""
        declaration = allocate(self, *args, **kwargs)
        if declaration.startswith("ArrayRefTensor"):
            lines = self.wrapper_call._lines
            lines[-1] = "alignas(64) static thread_local " + lines[-1]
            counts["static arrays"] += 1
        return declaration

    def folders_without_spaces(self: Any) -> list[str]:
        """Name a folder with a space in the environment. Some versions of Inductor quote it, and some do not."""
        plain = []
        for folder in library_folders(self):
            if shlex.quote(folder) == folder:
                plain.append(folder)
            else:
                os.environ["LIBRARY_PATH"] = os.pathsep.join(filter(None, (folder, os.environ.get("LIBRARY_PATH"))))
        return plain

    def inline_product(left: Any, right: Any) -> Any:
        counts["inline products"] += 1
        return _inline_product(left, right)

    replacements = [
        # These trial compilations look for bfloat16 and integer instructions, of which an update uses none.
        (cpu_vec_isa.VecISA, "check_build", lambda *args, **kwargs: False),
        # Inductor would parse its templates again for each product.
        (KernelTemplate, "_template_from_string", staticmethod(functools.cache(KernelTemplate._template_from_string))),
        # Inductor chooses its wrapper once in a process, by the options of whatever needed it first.
        (device_codegens["cpu"], "cpp_wrapper_codegen", wrapper.CppWrapperCpuArrayRef),
        (wrapper, "MAX_STACK_ALLOCATION_SIZE", math.inf),
        (wrapper.CppWrapperCpuArrayRef, "make_allocation", allocate_once),
        (cpp_builder.BuildOptionsBase, "get_libraries_dirs", folders_without_spaces),
    ]
    product = torch.ops.aten.bmm.default
    with contextlib.ExitStack() as undo:
        for owner, name, replacement in replacements:
            undo.callback(setattr, owner, name, inspect.getattr_static(owner, name))  # raises if it was renamed
            setattr(owner, name, replacement)
        undo.callback(lowering.lowerings.update, {product: lowering.lowerings[product]})
        lowering.lowerings[product] = inline_product
        yield


def _inline_product(left: Any, right: Any) -> Any:
    """Lower a batched matrix product to Inductor's own vectorised kernel instead of a call to BLAS.

    Inductor offers that kernel only under autotuning, whose choice is a matter of timing, and only
    for contiguous operands. At these sizes it is worth a copy to get it.
    """
    from torch._inductor import ir, lowering
    from torch._inductor.codegen.cpp_bmm_template import CppBmmTemplate
    from torch._inductor.kernel.mm_common import mm_args

    width = right.get_size()[-1]
    padding = int(-width % 16)
    if padding:
        right = lowering.constant_pad_nd(right, [0, padding])
    *_, layout, left, right = mm_args(*map(ir.ExternKernel.require_contiguous, (left, right)))
    choices: list[Any] = []
    CppBmmTemplate.add_choices(choices, layout, [left, right])
    return lowering.slice_(choices[0].output_node(), 2, 0, width)
