"""A fingerprint changes with what a function computes, and with nothing else."""

import sys
from types import ModuleType

import pytest

from arl_common.fingerprint import fingerprint

HELPERS = """
import functools
import numpy as np

GAIN, TABLE, LIMITS, LATE, UNUSED = 2.0, np.arange(3), {"low": -1}, 11, 12

@functools.cache
def helper(x, power=3, *, shift=4):
    "Say what it does."
    return [GAIN * x**power + shift for _ in TABLE] if x else helper(5)  # a comment

class Base:
    @property
    def width(self):
        return LIMITS["low"]

    def unused(self):
        return 13

class Model(Base):
    def __call__(self):
        return np.tanh(self.width + self.size)

model = Model()
model.size = 6
partial = functools.partial(max, 7)
"""
CALLER = """
def function(x):
    from helpers_under_test import LATE
    return helpers.helper(x), helpers.model(), helpers.partial(x), LATE
"""


def digest(monkeypatch, text, file="helpers.py"):
    helpers = ModuleType("helpers_under_test")
    monkeypatch.setitem(sys.modules, helpers.__name__, helpers)
    exec(compile(text, file, "exec"), vars(helpers))
    exec(CALLER, scope := {"helpers": helpers})
    return fingerprint(scope["function"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0", "2"),
        ("arange(3)", "arange(4)"),
        ("-1", "-2"),
        ("11", "10"),
        ("power=3", "power=2"),
        ("shift=4", "shift=5"),
        ("+ shift", "- shift"),
        ("tanh", "sinh"),
        ("= 6", "= 5"),
        ("max", "min"),
    ],
)
def test_it_changes_with_whatever_is_referred_to(old, new, monkeypatch):
    assert digest(monkeypatch, HELPERS) != digest(monkeypatch, HELPERS.replace(old, new))


@pytest.mark.parametrize(("old", "new"), [("Say", "Tell"), ("a comment", "\n\n"), ("12", "14"), ("13", "14")])
def test_it_ignores_text_places_and_unused_code(old, new, monkeypatch):
    assert digest(monkeypatch, HELPERS) == digest(monkeypatch, HELPERS.replace(old, new), "moved/elsewhere.py")
