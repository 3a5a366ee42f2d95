"""The compiler's cache, its check of each build, and its fallbacks."""

import contextlib
import functools
import os
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import nn

from arl_policy.learning import compiler, gradients, inductor_patches
from arl_policy.learning.learners.sac import Sac
from arl_policy.learning.update_check import check_update
from arl_policy.runs.settings import resolve


def double(x):
    x.mul_(2)


def product(left, right, out):
    out.add_(torch.bmm(left, right))


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return a function that compiles and makes an update as a new process would, and returns its warnings."""
    monkeypatch.setattr(compiler, "CACHE", tmp_path)
    monkeypatch.setattr(compiler.logger, "warning", warning := mock.Mock())

    def start(function=double, shapes=((3,),)):
        monkeypatch.setattr(compiler, "_warn_once", functools.cache(compiler._warn_once.__wrapped__))
        warning.reset_mock()
        tensors, expected = ([torch.ones(shape) for shape in shapes] for _ in range(2))
        environment, generator = dict(os.environ), torch.get_rng_state()
        call = compiler.compiled(function, tensors, function.__name__, [])
        assert torch.equal(generator, torch.get_rng_state())
        assert os.environ.get("LIBRARY_PATH") == environment.get("LIBRARY_PATH")
        call()
        function(*expected)
        torch.testing.assert_close(tensors, expected)
        lines = [call.args[1] for call in warning.call_args_list]
        assert not any("\n" in line for line in lines)
        return lines

    return start


def fake(monkeypatch, name, update=double):
    """Replace a method by one that builds at once, and whose library makes `update`."""

    def build(program, examples, scratch):
        (scratch / "library").write_bytes(b"a library")
        return scratch / "library"

    load = mock.Mock(return_value=lambda tensors: update(*tensors))
    method = getattr(compiler, name)._replace(build=mock.Mock(side_effect=build), load=load)
    monkeypatch.setattr(compiler, name, method)
    return method


def test_an_untested_torch_gets_real_stock_compilation(start, monkeypatch):
    patched = fake(monkeypatch, "_PATCHED")
    monkeypatch.setattr(inductor_patches, "TESTED_VERSIONS", ("1.0",))
    monkeypatch.setattr("torch._inductor.cpu_vec_isa.VecISA.check_build", lambda *args: False)  # it takes long
    (line,) = start()
    assert "stock compilation gives a slower update" in line
    assert not patched.build.called
    assert len(list(compiler.CACHE.rglob("*.pt2"))) == 1


@pytest.mark.parametrize("fault", ["wrong result", "load", "build"])
def test_a_failure_falls_back_with_one_line_each_and_is_not_repeated(fault, start, monkeypatch):
    def failing(name):
        method = fake(monkeypatch, name, lambda x: x.mul_(2.1))
        if fault != "wrong result":
            getattr(method, fault).side_effect = RuntimeError("no luck\nand many details")
        return method

    patched, stock = failing("_PATCHED"), failing("_STOCK")
    first, second = lines = start()
    assert "so stock compilation" in first
    assert "so the update runs uncompiled" in second
    assert all(("differs" if fault == "wrong result" else "no luck") in line for line in lines)
    assert start() == lines
    assert (patched.build.call_count, stock.build.call_count) == (1, 1)

    stock = fake(monkeypatch, "_STOCK")
    Path(second.partition("delete ")[2].removesuffix(")")).unlink()
    assert start() == [first]
    assert stock.build.call_count == 1


def test_a_stored_library_that_no_longer_loads_is_passed_over(start, monkeypatch):
    patched, stock = fake(monkeypatch, "_PATCHED"), fake(monkeypatch, "_STOCK")
    assert start() == []
    patched.load.side_effect = RuntimeError("undefined symbol")
    (line,) = start()
    assert "undefined symbol" in line
    assert (patched.build.call_count, stock.build.call_count) == (1, 1)


def test_a_full_disk_is_not_remembered(start, monkeypatch):
    fake(monkeypatch, "_STOCK")
    fake(monkeypatch, "_PATCHED").build.side_effect = OSError(28, "No space left on device")
    assert len(start()) == 1
    fake(monkeypatch, "_PATCHED")
    assert start() == []


def test_a_renamed_private_is_named_and_leaves_inductor_as_it_was(start, monkeypatch):
    from torch._inductor import cpu_vec_isa

    fake(monkeypatch, "_STOCK")
    check_build = cpu_vec_isa.VecISA.check_build
    monkeypatch.delattr("torch._inductor.codegen.cpp_wrapper_cpu_array_ref.MAX_STACK_ALLOCATION_SIZE")
    (line,) = start()
    assert "MAX_STACK_ALLOCATION_SIZE" in line
    assert cpu_vec_isa.VecISA.check_build is check_build


@pytest.mark.parametrize(
    ("effective", "cause"),
    [
        (["static arrays"], "inline products had no effect"),
        (["inline products"], "static arrays had no effect"),
        (["inline products", "static arrays"], "left some on the stack"),
    ],
)
def test_a_patch_without_effect_is_noticed(effective, cause, start, monkeypatch):
    def aot_compile(*args, **kwargs):
        source = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "wrapper.cpp")
        source.write_text("    float buf0_storage[4096];\n")
        return source

    fake(monkeypatch, "_STOCK", product)
    monkeypatch.setattr(inductor_patches, "_patched", lambda counts: contextlib.nullcontext(counts.update(effective)))
    monkeypatch.setattr("torch._inductor.aot_compile", aot_compile)
    (line,) = start(product, [(1, 2, 2)] * 3)
    assert cause in line


def test_a_compiler_that_fails_is_quoted_and_tried_again_in_another_setting(start, tmp_path, monkeypatch):
    fake(monkeypatch, "_STOCK")
    (tmp_path / "cstddef").write_text("#error no headers here\n#include <missing>\n")
    monkeypatch.setenv("CPATH", str(tmp_path))
    (line,) = start()
    assert "no headers here" in line
    monkeypatch.delenv("CPATH")
    fake(monkeypatch, "_PATCHED")
    assert start() == []


def test_only_equal_graphs_share_a_library(start, monkeypatch):
    monkeypatch.setattr(compiler, "_compile", compile_ := mock.Mock(return_value=b"a library"))
    monkeypatch.setattr(compiler.update_check, "check_update", mock.Mock())
    method = fake(monkeypatch, "_PATCHED")

    def library(factor=2, shift=1.0, weight=1.0, size=2):
        frozen = nn.Parameter(torch.tensor([weight]), requires_grad=False)

        def update(x):
            x.mul_(factor).add_(torch.tensor([shift]) * frozen)

        return compiler._library(method, update, [torch.ones(size)], os.urandom(8))

    assert library() == library()
    changed = {library(factor=3), library(shift=1.5), library(weight=1.5), library(size=4)}
    assert len(changed | {library()}) == compile_.call_count == 5


def bound_update(monkeypatch, **settings):
    """Return the arguments with which a new SAC agent has its update compiled."""
    monkeypatch.setattr("arl_policy.learning.agent.compiled", compiled := mock.Mock())
    Sac(5, 2, (16, 16)).agent("protagonist", resolve(settings))
    return compiled.call_args.args


def test_an_update_is_traced_again_for_a_changed_constant_but_not_for_another_seed(monkeypatch):
    def identity(**settings):
        function, _, name, kinds = bound_update(monkeypatch, **settings)
        return compiler._identity(function, name, kinds)

    first = identity()
    assert identity(seed=1, learning_rate=0.1) == first
    monkeypatch.setattr(gradients, "EPSILON", 1e-4)
    assert identity() != first


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("gradients.ADAM_BETAS", (0.8, 0.999)),
        ("networks.LOG_STD_RANGE", (-20.0, 0.0)),
        ("learners.sac.standard_normal", lambda uniform: uniform),
        ("learners.sac.TORCH", gradients.TORCH._replace(minimum=torch.maximum)),
    ],
)
def test_the_check_passes_rounding_and_catches_a_wrong_update_of_a_new_agent(name, wrong, monkeypatch):
    update, tensors, *_ = bound_update(monkeypatch)

    def in_double_precision(values):
        update(*(precise := [value.double() for value in values]))
        torch._foreach_copy_(values, precise)

    def miscompiled(values):
        with mock.patch(f"arl_policy.learning.{name}", wrong):
            update(*values)

    check_update(in_double_precision, update, tensors)
    with pytest.raises(ArithmeticError, match="differs"):
        check_update(miscompiled, update, tensors)


def test_the_check_sees_through_a_state_of_zeros():
    with pytest.raises(ArithmeticError, match="tensor 0"):
        check_update(lambda tensors: None, double, [torch.zeros(3)])


def test_an_update_that_draws_random_numbers_is_accepted_and_leaves_the_generator_alone(start, monkeypatch):
    def noisy(x):
        x.add_(torch.rand(3))

    fake(monkeypatch, "_PATCHED", noisy)
    generator = torch.get_rng_state()
    assert compiler.compiled(noisy, [torch.ones(3)], "noisy", []).func is not noisy
    assert torch.equal(generator, torch.get_rng_state())
