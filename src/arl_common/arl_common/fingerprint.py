"""A digest of what functions compute, as the key under which their compiled forms and their results are cached."""

import contextlib
import dis
import functools
import hashlib
import importlib
import importlib.util
import pickle
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

# Their code is identified by its name alone. A cache adds their versions to its key.
_LIBRARIES = sys.stdlib_module_names | {"numba", "numpy", "scipy", "torch"}
_SCALARS = (type(None), bool, int, float, complex, str, bytes)


def fingerprint(*roots: object) -> str:
    """Return a digest of `roots`, and of the functions and constants to which they refer, directly or not.

    It takes the values that constants have now. It does not depend on comments, on the text of docstrings, on the file
    that holds a function, or on code that is not referred to.
    """
    walk = _Walk()
    walk.visit(roots)
    walk.visit_attributes()
    return hashlib.sha256(repr(walk.parts).encode()).hexdigest()[:24]


def _is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _LIBRARIES


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _imported_modules(code: CodeType, package: str | None) -> Iterator[ModuleType]:
    """Yield the modules, other than libraries, that the import statements inside a function name."""
    if dis.opmap["IMPORT_NAME"] not in code.co_code[::2]:
        return
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for level, members, statement in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if statement.opname != "IMPORT_NAME":
            continue
        with contextlib.suppress(ImportError):  # the function may handle that itself
            name = importlib.util.resolve_name("." * level.argval + statement.argval, package)
            if not _is_library(name):
                yield importlib.__import__(name, fromlist=members.argval or ())


class _Walk:
    """Lists, in `parts`, everything that can be reached from the visited values, in an order that repeats."""

    def __init__(self) -> None:
        self.parts: list[object] = []
        self._seen: dict[int, tuple[int, object]] = {}  # by id; holding a value keeps its id from being reused
        self._names = {"_fields"}  # that the visited code mentions
        self._namespaces: list[dict[str, Any]] = []  # the attributes, not yet visited, of modules, classes and objects

    def visit(self, value: Any) -> None:
        """Add a value, and what it refers to."""
        if type(value) in _SCALARS:
            self.parts.append(value)
        elif type(value) in (tuple, list):
            self.parts.append((type(value).__name__, len(value)))
            for item in value:
                self.visit(item)
        elif type(value) in (set, frozenset):
            self.visit(sorted(value, key=repr))
        elif id(value) in self._seen:
            self.parts.append(("seen", self._seen[id(value)][0]))
        else:
            self._seen[id(value)] = (len(self._seen), value)
            self._visit_object(value)

    def visit_attributes(self) -> None:
        """Add the special methods, and the attributes whose names the visited code mentions, until none is left."""
        count = -1
        while count != len(self.parts):
            count = len(self.parts)
            for index, namespace in enumerate(self._namespaces):  # the list grows meanwhile
                for name in sorted(namespace):
                    special = name.startswith("__") and isinstance(namespace[name], FunctionType)
                    if special or name in self._names:
                        self.visit((index, name, namespace.pop(name)))

    def _visit_object(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, ModuleType):
            self._visit_namespace(value.__name__, value.__name__, vars(value))
        elif isinstance(value, type):
            self._visit_namespace(value.__module__, value.__qualname__, vars(value))
            self.visit(value.__bases__)
        elif isinstance(value, MethodType):
            self.visit((value.__func__, value.__self__))
        elif isinstance(value, property):
            self.visit(value.fget)
        elif isinstance(value, functools.cached_property):
            self.visit(value.func)
        elif isinstance(value, functools.partial):
            self.visit((value.func, value.args, value.keywords))
        elif isinstance(value, Mapping):
            self.visit(list(value.items()))
        elif isinstance(value, tuple):
            self.visit((type(value), tuple(value)))
        elif hasattr(value, "py_func"):  # a numba kernel
            self.visit((value.py_func, getattr(value, "targetoptions", None)))
        elif hasattr(value, "__wrapped__"):
            self.visit(value.__wrapped__)
        elif hasattr(value, "dtype") and hasattr(value, "tolist"):  # an array or a tensor
            self.parts.append((str(value.dtype), repr(value.tolist())))
        elif hasattr(value, "__dict__") and not _is_library(type(value).__module__):
            self._namespaces.append(dict(vars(value)))
            self.visit(type(value))
        else:
            try:
                self.parts.append(pickle.dumps(value))
            except (pickle.PicklingError, TypeError, AttributeError, RuntimeError):
                self.parts.append(repr(value))

    def _visit_namespace(self, module_name: str, name: str, attributes: Mapping[str, Any]) -> None:
        if _is_library(module_name):
            self.parts.append((module_name, name))
        else:
            self._namespaces.append(dict(attributes))

    def _visit_function(self, function: FunctionType) -> None:
        scope = function.__globals__
        if _is_library(scope.get("__name__")):
            self.visit((scope["__name__"], function.__qualname__, getattr(function, "__wrapped__", None)))
            return
        for code in _with_nested(function.__code__):
            constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
            if constants and constants[0] is function.__doc__:
                constants[0] = None
            self.parts.append((code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames))
            self._names.update(code.co_names, (each for each in constants if isinstance(each, str)))
            self.visit(constants)
            self.visit([(name, scope[name]) for name in code.co_names if name in scope])
            self.visit(list(_imported_modules(code, scope.get("__package__"))))
        self.visit((function.__defaults__, function.__kwdefaults__))
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # the variable has no value yet
                self.visit(cell.cell_contents)
