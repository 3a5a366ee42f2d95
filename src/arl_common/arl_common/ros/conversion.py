"""Between our records and the ROS messages of the same names. No precision is lost."""

import array
from typing import Any, TypeVar

import numpy as np
from arl_interfaces import msg

Record = TypeVar("Record")


def message_type(kind: type) -> Any:
    """Return the ROS message class that mirrors a record class."""
    return getattr(msg, kind.__name__)


def encode(record: Any, sequence: int) -> Any:
    """Return the ROS message of a record, with its `sequence` number in the field `step`."""
    message = message_type(type(record))(step=sequence)
    for name, value in record._asdict().items():
        field = getattr(message, name)
        if isinstance(field, array.array):
            field.frombytes(value.astype(field.typecode, casting="safe", copy=False).tobytes())
        elif isinstance(field, list):  # of flags
            setattr(message, name, value.tolist())
        else:
            setattr(message, name, type(field)(value))
    return message


def decode(kind: type[Record], message: Any, widths: dict[str, int]) -> Record:
    """Return the record of a ROS message. An array whose field is in `widths` gets rows of that length."""
    values = []
    for name in kind._fields:  # type: ignore[attr-defined]
        value = getattr(message, name)
        if isinstance(value, array.array):
            value = np.asarray(value)
            width = widths.get(name)
            if width and len(value) % width == 0:  # a malformed array stays flat, and its receiver names the fault
                value = value.reshape(-1, width)
        elif isinstance(value, list):
            value = np.array(value, bool)
        values.append(value)
    return kind(*values)
