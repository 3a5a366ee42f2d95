"""The kernels' cache, as the nodes of a cold launch use it."""

import functools
import os
import subprocess
import sys
from collections import namedtuple
from unittest import mock

import numba
import pytest

import arl_common
from arl_common import jit

SCRIPT = """
from arl_common.jit import kernel

@kernel
def double(x):
    return 2 * x

print(flush=True), input()
print(double(21), double(0.25), sum(double.stats.cache_misses.values()))
"""


def test_processes_that_start_at_once_compile_each_signature_once_and_all_get_the_right_one(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"ARL_CACHE": str(tmp_path)}}
    processes = [subprocess.Popen([sys.executable, tmp_path / "script.py"], **options) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    printed = [process.communicate(timeout=300)[0].split() for process in processes]
    assert [words[:2] for words in printed] == [[b"42", b"0.5"]] * 3
    assert sum(int(words[2]) for words in printed) == 2


CALLER = """
from arl_common.jit import kernel

@kernel
def shifted(x):
    return defined_later(x) + SHIFT

@kernel
def defined_later(x):
    return scaled(x)

@kernel
def first(pair):
    return pair.a
"""
CALLEE = """
from arl_common.jit import kernel

@kernel
def scaled(x):
    "{text}"
    return {factor} * x
"""
FAULTS = {
    "none": lambda patch: None,
    "an untested version": lambda patch: patch.setattr(numba, "__version__", "0.99.0"),
    "a renamed class": lambda patch: patch.delattr("numba.core.options.DefaultOptions"),
    "a changed cache": lambda patch: patch.setattr(
        "arl_common.numba_internals.SharedCache.__init__", lambda self: None
    ),
}


@pytest.fixture
def warning(tmp_path, monkeypatch):
    """Start as a new process would, with an empty cache."""
    jit._internals()
    monkeypatch.setattr(jit, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(jit.logger, "warning", warning := mock.Mock())
    monkeypatch.delitem(sys.modules, "arl_common.numba_internals")
    monkeypatch.delattr(arl_common, "numba_internals")
    for remembered in ("_internals", "_warn_of_stock_numba"):
        monkeypatch.setattr(jit, remembered, functools.cache(getattr(jit, remembered).__wrapped__))
    return warning


def load(path, text, **names):
    path.parent.mkdir(exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    exec(compile(text, path, "exec"), scope := {"__name__": __name__, **names})
    return scope


@pytest.mark.parametrize("fault", FAULTS)
def test_a_kernel_is_compiled_again_only_if_what_it_refers_to_changes(fault, warning, tmp_path, monkeypatch):
    FAULTS[fault](monkeypatch)

    def run(factor=2, shift=1, text="Scale."):
        callee = load(tmp_path / "other" / "callee.py", CALLEE.format(factor=factor, text=text))
        shifted = load(tmp_path / "caller.py", CALLER, scaled=callee["scaled"], SHIFT=shift)["shifted"]
        return shifted(10), sum(shifted.stats.cache_misses.values())

    assert [run(), run(), run(text="Multiply.")] == [(21, 1), (21, 0), (21, 0)]
    assert [run(factor=3), run(shift=5)] == [(31, 1), (25, 1)]
    assert warning.call_count == (fault != "none")
    assert any(tmp_path.rglob("*.nbi")) == (fault != "none")


def test_a_kernel_follows_the_fields_of_a_named_tuple(warning, tmp_path, monkeypatch):
    for fields in ("a b", "b a"):
        pair = namedtuple("Pair", fields)
        monkeypatch.setitem(globals(), "Pair", pair)
        assert load(tmp_path / "caller.py", CALLER)["first"](pair(a=1, b=2)) == 1


def test_a_kernel_without_a_source_file_runs(warning):
    exec(CALLEE.format(factor=2, text=""), scope := {"__name__": __name__})
    assert scope["scaled"](21) == 42
