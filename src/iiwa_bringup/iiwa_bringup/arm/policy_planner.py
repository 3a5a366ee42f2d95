"""Planning an arm's travel with the help of a trained policy, which knows the way through the narrow part."""

import numpy as np

from arl_common.protocol import PROTAGONIST
from arl_common.rollout import rollout
from arl_policy.learning.actor import Actor
from rade_sim.backends.registry import KINEMATIC
from rade_sim.collision.geometry import CLEAR
from rade_sim.planning.free_space import FreeSpace, Planner
from rade_sim.task.margins import Margins
from rade_sim.task.messages import RUNNING, SUCCESS
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.state import WorldState
from rade_sim.task.turns import Turns

ATTEMPTS = 3  # of the policy from each end; the shield's further tries differ from one to the next


class PolicyPlanner:
    """Leaves along the policy's simulated escape from the start, and arrives along its escape from the goal, reversed.

    `rules` are those of an arm, so the simulation displaces nothing. `planner` joins the two escapes,
    and does the part of any that the policy does not find.
    """

    def __init__(self, rules: Rules, actor: Actor, planner: Planner) -> None:
        self._rules = rules
        self._actor = actor
        self._planner = planner
        self._space = FreeSpace(rules.scene)

    def plan(self, start: np.ndarray, goal: np.ndarray, margins: Margins) -> np.ndarray | None:
        """Return a path (n, 7) that keeps `margins`, with as few waypoints as it can, or None."""
        leaving = self._escape(start, margins)
        arriving = self._escape(goal, margins)[::-1]
        between: np.ndarray | None = np.array([leaving[-1], arriving[0]])
        if self._space.violation(np.array([leaving[-1], arriving[0]]), margins):
            between = self._planner.plan(leaving[-1], arriving[0], margins)
        if between is None:
            return None
        return self._space.shortcut(np.vstack([leaving[:-1], between, arriving[1:]]), margins)

    def _escape(self, start: np.ndarray, margins: Margins) -> np.ndarray:
        """Return the path (n, 7) by which the shielded policy frees the object from `start`; else `start` alone."""
        scene = self._rules.scene
        state = WorldState(start[None], margins.believed, margins.believed, np.zeros((1, 6)))
        outcomes, _ = self._rules.judge(state.joints, np.array([CLEAR]), self._rules.fixed_centres(state))
        if outcomes[0] != RUNNING:  # most often, it is free already
            return start[None]
        shielded = {"shield": True, "shield_margin": margins.nominal * 1000, "pose_error": margins.pose_error}
        blind = {"touch": False, "doubt": None}
        rules = Rules(scene, self._rules.settings.model_copy(update=shielded | blind))
        turns = Turns(Monitor(rules, KINEMATIC.open(scene, 1), 1), [self._actor], 0)
        for attempt in range(ATTEMPTS):
            steps = list(rollout(turns, attempt, PROTAGONIST, state.rows()))
            path = np.vstack([start, *(step.joints for step in steps)])
            if steps[-1].outcomes[0] == SUCCESS and not self._space.violation(path, margins):
                return path
        return start[None]
