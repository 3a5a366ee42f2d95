"""What an arm has learned by touch, kept in the folder of its trials so that a later launch goes on from it."""

import json
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from arl_common.errors import InputError
from arl_common.files import write_atomically
from rade_sim.task.belief import GUESSES, PoseBelief
from rade_sim.task.feeler import is_same_pose
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules

BELIEF_FILE = "belief.json"


class _Stored(BaseModel):
    """The file's format, and the `state` of a `PoseBelief`."""

    format: Literal[1]
    told: Annotated[list[FiniteFloat], Field(min_length=6, max_length=6)]
    errors: Annotated[list[list[FiniteFloat]], Field(min_length=min(GUESSES))]
    lines: list[list[FiniteFloat]]
    touches: list[list[FiniteFloat]]


def _read(folder: Path, rules: Rules) -> PoseBelief | None:
    path = folder / BELIEF_FILE
    if not path.exists():
        return None
    try:
        state = {name: np.array(values) for name, values in _Stored.model_validate_json(path.read_bytes())}
        belief = PoseBelief(rules.geometry, state["told"], *rules.doubt)
        belief.restore(state)
    except ValueError:
        raise InputError(f"{path}: is damaged; delete it to go on without what was learned by touch") from None
    return belief


def stored_belief(folder: Path, rules: Rules, told: np.ndarray) -> PoseBelief | None:
    """Return the belief that a `folder` holds, if there is one and it is about the offset `told` (6,)."""
    belief = _read(folder, rules)
    return belief if belief and is_same_pose(belief.told, told) else None


class BeliefFile:
    """Gives a `monitor` the belief that its `folder` holds. Without touch on an arm, it does nothing."""

    def __init__(self, folder: Path, monitor: Monitor) -> None:
        self._path, self._monitor = folder / BELIEF_FILE, monitor
        if monitor.threader and (belief := _read(folder, monitor.rules)):
            monitor.recall(belief)

    def save(self) -> None:
        """Store the belief, or remove the stored one if the monitor has dropped it."""
        if not self._monitor.threader:
            return
        if feeler := self._monitor.feelers.get(0):
            state = {name: values.tolist() for name, values in feeler.belief.state().items()}
            write_atomically(self._path, json.dumps({"format": 1} | state))
        else:
            self._path.unlink(missing_ok=True)
