"""Reading the graph's messages from a bag of any format, as the present ones.

Format 2 has added fields at the end of three messages, so those of format 1 are too short to be mistaken for them.
So are those of format 2 that were recorded without the fields for touch.
"""

import contextlib
import dataclasses
import functools
from types import SimpleNamespace
from typing import Any

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from arl_policy.bags.definitions import typestore, with_messages
from arl_policy.runs.settings import DATA
from rade_sim.task.messages import MOVE, RESET
from rade_sim.task.state import WorldState

_TOUCH_FIELDS = {
    "arl_interfaces/msg/MoveResults": ("felt", "path"),
    "arl_interfaces/msg/Transitions": ("touches", "spreads", "guesses"),
}


@functools.cache
def _without_touch() -> Typestore:
    store = get_typestore(Stores.EMPTY)
    for kind, added in _TOUCH_FIELDS.items():
        constants, fields = typestore().fielddefs[kind]
        store.register({kind: (constants, [field for field in fields if field[0] not in added])})
    return store


def _with_touch_fields(old: Any, kind: str) -> SimpleNamespace:
    """Return an older message with those fields, which are empty."""
    values = {field.name: getattr(old, field.name) for field in dataclasses.fields(old)}
    return SimpleNamespace(**values, **dict.fromkeys(_TOUCH_FIELDS.get(kind, ()), np.empty(0)))


@functools.cache
def _format_1() -> Typestore:
    return with_messages(DATA / "msg_format_1")


class Decoder:
    """Call it with each of a bag's `arl_interfaces` messages, and read their fields only once it has seen them all.

    Format 1 passed on a refused move as a move to the joints last measured. A recorder keeps no order between topics,
    so that measurement may come after the move.
    """

    def __init__(self) -> None:
        # Both are by namespace and sequence number.
        self._measured: dict[tuple[str, int], np.ndarray] = {}  # the results' joints (7,)
        self._moves: dict[tuple[str, int], SimpleNamespace] = {}

    def __call__(self, data: bytes, kind: str, namespace: str) -> Any:
        """Return the message of the type `kind`. Raise a `SerdeError` if no format fits."""
        try:
            return typestore().deserialize_cdr(data, kind)
        except SerdeError:
            if kind not in _format_1().fielddefs:
                raise
        if kind in _TOUCH_FIELDS:
            with contextlib.suppress(SerdeError):
                return _with_touch_fields(_without_touch().deserialize_cdr(data, kind), kind)
        old: Any = _format_1().deserialize_cdr(data, kind)
        message = _with_touch_fields(old, kind)
        if kind.endswith("/Moves"):
            message.kind = RESET if len(old.offsets) else MOVE  # only a reset had offsets
            message.refused = np.zeros(1, bool)
            self._moves[namespace, old.step] = message
            self._mark_if_refused(namespace, old.step)
        elif kind.endswith("/MoveResults"):
            self._measured[namespace, old.step] = old.joints
            self._mark_if_refused(namespace, old.step + 1)
        else:
            message.world_states = WorldState.at(old.states.reshape(-1, 7)).rows().ravel()
        return message

    def _mark_if_refused(self, namespace: str, sequence: int) -> None:
        move = self._moves.get((namespace, sequence))
        before = self._measured.get((namespace, sequence - 1))
        if move is not None and before is not None:
            move.refused[0] = move.kind == MOVE and np.array_equal(move.targets, before)
