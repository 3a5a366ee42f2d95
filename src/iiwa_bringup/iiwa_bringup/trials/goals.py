"""The goals of the two actions: freeing the object from wherever the arm is, and threading it in."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arl_common.errors import Aborted, InputError
from arl_common.protocol import EpisodeRequest
from arl_common.rollout import Policy
from arl_policy.evaluation.admission import admit, distance, is_free
from arl_policy.evaluation.episodes import Episode
from iiwa_bringup.trials.placing import Placing, RefusedError, state_at
from iiwa_bringup.trials.runner import Trials, schedule
from rade_sim.task.belief_file import stored_belief
from rade_sim.task.messages import Transitions
from rade_sim.task.rules import Rules
from rade_sim.task.state import WorldState

GOALS = "goals"  # stands for the name of their start


class Status(NamedTuple):
    """How an attempt stands. Lengths are in metres."""

    moves: int  # retreats included
    touches: int
    distance: float  # between the objects' centres
    clearance: float  # the least in the last move, or at the start


class Goals(Trials):
    """Attempts that begin at the measured joints, stored as trials are. Offsets (6,) are those of the fixed object."""

    def __init__(
        self,
        folder: Path,
        rules: Rules,
        ask: Callable[[EpisodeRequest], Transitions],
        actor: Policy,
        sets: Sequence[str],
        announce: Callable[[str, WorldState], None] = lambda label, state: None,
    ) -> None:
        """`entangle` goes through the scene's `sets` of starts in turn. `announce` is as for `Placing`."""
        super().__init__(folder, rules, ask, placing=Placing(rules))
        self._actor, self._announce = actor, announce
        self._starts = dict(schedule(rules.scene, list(rules.scene.starts), 1))
        self._labels = itertools.cycle([label for label, _ in schedule(rules.scene, sets, 1)])

    def disentangle(
        self,
        told: np.ndarray,
        report: Callable[[Status], None] = lambda status: None,
        explain: Callable[[BaseException], str] = str,
    ) -> Episode | None:
        """Let the policy try once, and return its episode; None if the object is free already.

        Raise `RefusedError` if it may not try. `explain` gives the cause of whatever else ends the attempt.
        """
        joints, clearance = self._take_over(told)
        report(Status(0, 0, distance(self._rules, joints, told), clearance))
        if is_free(self._rules, joints, told):
            return None
        try:
            learned = stored_belief(self._folder, self._rules, told)
            state = state_at(joints, told, admit(self._rules, self._actor, joints, told, learned))
        except InputError as reason:
            raise RefusedError(str(reason)) from None
        self._announce(GOALS, state)

        touches = 0

        def after_move(steps: int, step: Transitions) -> None:
            nonlocal touches
            touches += int(np.isfinite(step.touches).any())
            report(Status(steps + touches, touches, float(step.distances[0]), max(0.0, float(step.clearances[0]))))

        return self._attempt(state, {"start": GOALS}, explain, after_move)

    def choose_start(self, label: str) -> str:
        """Return the name of the start that a goal asks for; the next in turn, if it names none."""
        label = " ".join(label.split())
        if label and label not in self._starts:
            sets = ", ".join(
                f"{name} 0 to {name} {len(starts) - 1}" for name, starts in self._rules.scene.starts.items()
            )
            raise RefusedError(f"the scene has no start {label!r}; it has {sets}")
        return label or next(self._labels)

    def entangle(self, told: np.ndarray, label: str) -> None:
        """Take the arm to a start, as that has moved with the fixed object. Raise `Aborted` if that fails."""
        state = state_at(self._placing.moved(self._starts[label], told), told)
        self._take_over(told)
        self._announce(label, state)
        self._reset(state)

    def _take_over(self, told: np.ndarray) -> tuple[np.ndarray, float]:
        """Have the arm take control where it is. Return its measured joints (7,), and their clearance (m)."""
        try:
            reply = self._reset(state_at(np.full(7, np.nan), told))
        except Aborted as cause:
            raise RefusedError(str(cause)) from None
        return reply.joints[0], max(0.0, float(reply.clearances[0]))
