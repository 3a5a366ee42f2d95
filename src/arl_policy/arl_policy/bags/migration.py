"""Reading the graph's messages from a bag of any format, as the present ones.

Format 2 has added fields at the end of three messages, so those of format 1 are too short to be mistaken for them.
"""

import dataclasses
import functools
from types import SimpleNamespace
from typing import Any

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys.store import Typestore

from arl_policy.bags.definitions import typestore, with_messages
from arl_policy.runs.settings import DATA
from rade_sim.task.messages import MOVE, RESET
from rade_sim.task.state import WorldState


@functools.cache
def _format_1() -> Typestore:
    return with_messages(DATA / "msg_format_1")


class Decoder:
    """Call it with each of a bag's `arl_interfaces` messages, in their order."""

    def __init__(self) -> None:
        self._measured: dict[tuple[str, int], np.ndarray] = {}  # the results' joints, by namespace and step

    def __call__(self, data: bytes, kind: str, namespace: str) -> Any:
        """Return the message of the type `kind`. Raise a `SerdeError` if no format fits."""
        try:
            return typestore().deserialize_cdr(data, kind)
        except SerdeError:
            if kind not in _format_1().fielddefs:
                raise
        old: Any = _format_1().deserialize_cdr(data, kind)
        message = SimpleNamespace(**{field.name: getattr(old, field.name) for field in dataclasses.fields(old)})
        if kind.endswith("/Moves"):  # a reset was told by its offsets, and a refused move went nowhere
            message.kind = RESET if len(old.offsets) else MOVE
            before = self._measured.get((namespace, old.step - 1))
            message.refused = np.array([message.kind == MOVE and np.array_equal(old.targets, before)])  # type: ignore[arg-type]
        elif kind.endswith("/MoveResults"):
            self._measured[namespace, old.step] = old.joints
        else:
            message.world_states = WorldState.at(old.states.reshape(-1, 7)).rows().ravel()
        return message
