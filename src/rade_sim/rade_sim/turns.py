"""Serving episode requests: whose turn it is, and in which worlds it goes on."""

from collections.abc import Callable, Sequence

import numpy as np

from rade_sim.messages import ADVERSARY, RIVALS, RUNNING, SCOUT, EpisodeRequest, JointDeltas, Observations, Transitions
from rade_sim.monitor import Monitor
from rade_sim.seeding import generator

Policy = Callable[[Observations], JointDeltas]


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
            monitor.begin(self._all, request.starts if len(request.starts) else monitor.joints[self._all], rng)
            self._active = self._all
        if not request.move:
            return Transitions(*[self._all[:0].astype(np.uint8)] * len(Transitions._fields))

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
            return deltas + pushes

        transitions = (monitor.step_adversary if adversary else monitor.step_protagonist)(self._active, propose)
        if request.role == RIVALS:
            transitions = transitions._replace(actions=rivals[:, self._active].reshape(-1, 7))
        if request.role != SCOUT:
            self._active = self._active[transitions.outcomes == RUNNING]
        return transitions
