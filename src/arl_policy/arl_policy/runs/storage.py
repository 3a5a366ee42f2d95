"""Stored files: written whole or not at all, versioned, and never unpickled."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_policy.learning.state import Stored

# Runs, checkpoints and bags have the newest format. Policies and the results of trials are still as they were at first.
FORMAT, FIRST_FORMAT = 2, 1


def write_json(path: Path, values: dict[str, Any]) -> None:
    """Store `values` with the format's version, one key to a line."""
    lines = ",\n".join(
        f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in ({"format": FORMAT} | values).items()
    )
    write_atomically(path, f"{{\n{lines}\n}}\n")


def read_json(path: Path) -> dict[str, Any]:
    """Return what `write_json` stored."""
    with reading(path):
        return checked_format(json.loads(path.read_bytes()), path)


def write_arrays(path: Path, state: Stored, version: int = FORMAT) -> None:
    """Store nested dictionaries of arrays and plain values."""
    write_atomically(path, packed_arrays(state, version))


def packed_arrays(state: Stored, version: int = FORMAT) -> bytes:
    """Return nested dictionaries as safetensors: the arrays as tensors, the rest as JSON in the header."""
    arrays: dict[str, np.ndarray] = {}

    def split(values: Stored, prefix: str) -> Stored:
        arrays.update({prefix + key: value for key, value in values.items() if isinstance(value, np.ndarray)})
        return {
            key: split(value, f"{prefix}{key}/") if isinstance(value, dict) else value
            for key, value in values.items()
            if not isinstance(value, np.ndarray)
        }

    header = json.dumps({"format": version, **split(state, "")})
    return save(arrays, {"arl": header})


def read_arrays(path: Path, only: str | tuple[str, ...] = "") -> Stored:
    """Return what `write_arrays` stored, but of the arrays `only` those whose names, as in a/b, begin so."""
    with reading(path), safe_open(path, "numpy") as file:
        state = checked_format(json.loads(file.metadata()["arl"]), path)
        for name in file.keys():  # noqa: SIM118 (the file cannot be iterated)
            if name.startswith(only):
                *parents, key = name.split("/")
                branch = state
                for parent in parents:
                    branch = branch[parent]
                branch[key] = file.get_tensor(name)
        return state


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what goes wrong in reading `path`, or in looking up what it should hold, into an `InputError`."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        yield
    except (SafetensorError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or not written by arl ({error})") from None


def checked_format(values: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return stored values without their format's version, which must be one that this release reads."""
    if values["format"] not in range(FIRST_FORMAT, FORMAT + 1):
        raise InputError(f"{path}: has format {values['format']!r}, but this release reads up to {FORMAT}; upgrade arl")
    del values["format"]
    return values
