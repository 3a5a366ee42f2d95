"""Serving episode requests: whose turn it is, and in which worlds it goes on."""

from collections.abc import Callable, Sequence

import numpy as np

from rade_sim.messages import ADVERSARY, RIVALS, RUNNING, SCOUT, EpisodeRequest, JointDeltas, Observations, Transitions
from rade_sim.monitor import Monitor
from rade_sim.seeding import generator
from rade_sim.shield import TRIES
from rade_sim.task import Rules

Policy = Callable[[Observations], JointDeltas]


def _as_shielded(rules: Rules, made: np.ndarray, own: np.ndarray, pushed: np.ndarray) -> np.ndarray:
    """Return the protagonist's actions (n, 7), with any sidestep that the shield has added to the rivals' sum."""
    asked = np.clip(own + pushed * (rules.adversary_step / rules.step), -1, 1)
    return np.clip(own + (made - asked), -1, 1).astype(np.float32)


class Turns:
    """Answers each `EpisodeRequest` with `Transitions`, asking the policy of the role whose turn it is."""

    def __init__(self, monitor: Monitor, policies: Sequence[Policy], seed: int) -> None:
        self.monitor, self._policies, self._seed = monitor, policies, seed
        self._all = self._active = np.arange(0)

    def __call__(self, request: EpisodeRequest) -> Transitions:
        """Make the requested move."""
        monitor, adversary = self.monitor, request.role in (ADVERSARY, SCOUT)
        if len(request.starts):
            self._all = np.arange(len(request.starts))
        if request.move <= 1:
            displace = not adversary and monitor.rules.settings.pose_error
            rng = generator(self._seed, "pose error", request.episode) if displace else None
            starts = request.starts if len(request.starts) else monitor.joints[self._all]
            clearances = monitor.begin(self._all, starts, rng)
            self._active = self._all
            if not request.move:
                nothing = Transitions(*[np.empty(0, np.uint8)] * len(Transitions._fields))
                return nothing._replace(clearances=clearances)

        rivals = np.zeros((2, len(self._all) * (request.role == RIVALS), 7), np.float32)

        def propose(worlds: np.ndarray, attempt: int) -> np.ndarray:
            asked = Observations(
                request.episode, request.weights_version, attempt, monitor.observations.take(worlds, 0)
            )
            deltas = self._policies[adversary](asked).deltas
            if request.role != RIVALS:
                return deltas
            pushes = self._policies[ADVERSARY](asked._replace(weights_version=request.rival_version)).deltas
            rivals[:, worlds] = deltas / monitor.rules.step, pushes / monitor.rules.adversary_step
            rivals[:, worlds] *= TRIES[attempt]  # as the shield shortens their sum
            return deltas + pushes

        transitions = (monitor.step_adversary if adversary else monitor.step_protagonist)(self._active, propose)
        if request.role == RIVALS:
            own, pushed = rivals[:, self._active]
            if monitor.rules.settings.shield:
                own = _as_shielded(monitor.rules, transitions.actions, own, pushed)
            transitions = transitions._replace(actions=np.vstack([own, pushed]))
        if request.role != SCOUT:
            self._active = self._active[transitions.outcomes == RUNNING]
        return transitions
