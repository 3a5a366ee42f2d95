"""A damaged entry of the cache is made again, whatever its kind."""

import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from arl_common.cache import cached, cached_file
from arl_policy.learning import compiler

KERNEL = """
from arl_common.jit import kernel

@kernel
def double(x):
    return 2 * x
"""


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


DAMAGES = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "flipped": flipped,
}


@pytest.fixture(params=DAMAGES)
def survives_damage(request, tmp_path, monkeypatch):
    """Damage each file of a cache in turn. `use` checks what it gets, and returns how often that had to be made."""
    cache = tmp_path / "cache"
    for module in ("arl_common.cache", "arl_common.jit", "arl_policy.learning.compiler"):
        monkeypatch.setattr(f"{module}.CACHE", cache)

    def check(use):
        assert (use(), use()) == (1, 0)
        whole = [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]
        assert whole
        for path in whole:
            path.write_bytes(damaged := DAMAGES[request.param](path.read_bytes()))
            use()
            assert path.read_bytes() != damaged
            assert use() == 0

    return check


def test_arrays(survives_damage):
    def use():
        make = mock.Mock(return_value=[np.arange(1000.0), np.eye(3)])
        for got, made in zip(cached("arrays", make), make.return_value, strict=True):
            np.testing.assert_array_equal(got, made)
        return make.call_count

    survives_damage(use)


def test_a_file_that_other_programs_read(survives_damage):
    def use():
        make = mock.Mock(return_value=b"a surface")
        assert cached_file("surface", ".stl", make).read_bytes() == b"a surface"
        return make.call_count

    survives_damage(use)


def test_a_kernel(survives_damage, tmp_path):
    (tmp_path / "doubling.py").write_text(KERNEL)

    def use():
        double = runpy.run_path(tmp_path / "doubling.py", run_name=__name__)["double"]
        assert double(21) == 42
        return sum(double.stats.cache_misses.values())

    survives_damage(use)


def test_a_compiled_update(survives_damage):
    def use():
        with (
            mock.patch.object(compiler, "_compile", return_value=b"a library") as make,
            mock.patch.object(compiler.update_check, "check_update"),
            mock.patch.object(torch._C._aoti, "AOTIModelContainerRunnerCpu") as load,
        ):
            compiler.compiled(lambda x: x.mul_(2), [torch.ones(3)], "doubling", [])
        assert Path(load.call_args.args[0]).read_bytes() == b"a library"
        return make.call_count

    survives_damage(use)
