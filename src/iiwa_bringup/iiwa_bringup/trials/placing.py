"""Where a trial begins: its start moves with the fixed object, and the policy is tried from there in simulation."""

import functools
from collections.abc import Callable

import numpy as np

from arl_common.errors import Aborted, InputError
from arl_common.rollout import Policy
from arl_policy.evaluation.admission import admit
from rade_sim.planning.free_space import FreeSpace, PlanningError
from rade_sim.task.placements import follow
from rade_sim.task.rules import Rules
from rade_sim.task.state import WorldState

REFUSED = "refused"


class RefusedError(Aborted):
    """No attempt may begin, and nothing has moved for it."""


def state_at(joints: np.ndarray, told: np.ndarray, believed: np.ndarray | None = None) -> WorldState:
    """Return one world's state, given its `joints` (7,) and the fixed object's offsets (6,)."""
    return WorldState(joints[None], told[None], (told if believed is None else believed)[None], np.zeros((1, 6)))


class Placing:
    """`latch` returns the fixed object's present offset (6,). `announce` is told each start's name and state.

    Without an `actor`, no policy is tried.
    """

    def __init__(
        self,
        rules: Rules,
        actor: Policy | None = None,
        latch: Callable[[], np.ndarray] = lambda: np.zeros(6),
        announce: Callable[[str, WorldState], None] = lambda label, state: None,
    ) -> None:
        self._rules, self._actor, self._latch, self.announce = rules, actor, latch, announce
        self._space = FreeSpace(rules.scene)
        self._refusal = functools.lru_cache(1)(self._simulate)  # a start has several trials

    def start(self, label: str, joints: np.ndarray) -> WorldState:
        """Return the state at which the trial from a start (7,) of the scene begins now, or raise `RefusedError`."""
        offset = self._latch()
        joints = self.moved(joints, offset)
        if reason := self._refusal(tuple(joints), tuple(offset)):
            raise RefusedError(reason)
        state = state_at(joints, offset)
        self.announce(label, state)
        return state

    def home(self, joints: np.ndarray) -> WorldState:
        """Return the state with these very `joints` (7,). Raise `RefusedError` if the fixed object now stands there."""
        offset = self._latch()
        if offset.any():
            self._clear_of(joints, offset)
        return state_at(joints, offset)

    def moved(self, start: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Return a `start` (7,) as it moves with the fixed object to `offset` (6,), or raise `RefusedError`."""
        if not offset.any():
            return start
        rules = self._rules
        [joints], [reached] = follow(rules.geometry, start[None], np.zeros((1, 6)), offset[None], rules.limits)
        if not reached:
            raise RefusedError("the arm cannot reach the start with the fixed object where it now is")
        return self._clear_of(joints, offset)

    def _clear_of(self, joints: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Return `joints` (7,), moved as little as it takes for an arm to be sent there."""
        margins = self._rules.margins.at(offset)
        try:
            if violation := self._space.violation(
                np.array([joints, joints]), margins._replace(nominal=0, pose_error=0)
            ):
                raise PlanningError(f"with the fixed object where it now is, {violation}")
            return self._space.back_off(joints, margins)[-1]
        except PlanningError as error:
            raise RefusedError(f"the arm cannot be sent to the start: {error}") from None

    def _simulate(self, joints: tuple[float, ...], offset: tuple[float, ...]) -> str | None:
        """Return why the policy may not try, if it may not."""
        try:
            if self._actor:
                admit(self._rules, self._actor, np.array(joints), np.array(offset))
        except InputError as reason:
            return str(reason)
        return None
