"""Turns in a scene: episode requests in, the monitor's transitions out."""

from collections.abc import Sequence

import numpy as np

from arl_common.protocol import ADVERSARY, EpisodeRequest
from arl_common.rollout import Policy, TurnRunner
from arl_common.seeding import generator
from rade_sim.task.messages import Transitions
from rade_sim.task.monitor import Monitor
from rade_sim.task.state import WorldState


class Turns(TurnRunner[Transitions]):
    """Has the monitor carry out the moves of `policies`, which answer with joint deltas in radians."""

    def __init__(self, monitor: Monitor, policies: Sequence[Policy], seed: int) -> None:
        super().__init__(policies)
        self.monitor, self._seed = monitor, seed

    def __call__(self, request: EpisodeRequest) -> Transitions:
        """Make the requested move, or only the reset."""
        if request.reset_only:
            return self._reset_only(request.starts)
        return super().__call__(request)

    def _reset_only(self, starts: np.ndarray) -> Transitions:
        """Reset the worlds. The reply says where the arms are, and where one that works by touch did so on its way."""
        monitor, worlds = self.monitor, np.arange(len(starts))
        reply = Transitions.of_reset(monitor.begin(worlds, WorldState.from_rows(starts)))
        touches = np.reshape(monitor.threader.touches if monitor.threader else [], (-1, 7))
        return reply._replace(world_states=monitor.states[worlds], touches=touches)

    def _begin_turn(self, request: EpisodeRequest, worlds: np.ndarray) -> None:
        """Reset the worlds, to where they are if to nowhere else. Conditions are drawn for the protagonist alone."""
        monitor = self.monitor
        states = request.starts if request.reset else monitor.states[worlds]
        rng = generator(self._seed, "pose error", request.episode) if request.role != ADVERSARY else None
        monitor.begin(worlds, WorldState.from_rows(states), rng)

    def _make_move(self, request: EpisodeRequest, worlds: np.ndarray) -> Transitions:
        monitor, rules = self.monitor, self.monitor.rules
        if rules.settings.feels:
            return monitor.step_by_touch(worlds, lambda seen, attempt: self._ask(request, seen, attempt)[0])
        shares: list[np.ndarray] = []  # for RIVALS: each one's last actions, in every world

        def propose(asking: np.ndarray, attempt: int) -> np.ndarray:
            deltas, rival = self._ask(request, monitor.observations.take(asking, 0), attempt)
            if rival is None:
                return deltas
            if not shares:
                shares.extend(np.zeros((2, len(monitor.states), 7), np.float32))
            shares[0][asking] = deltas / rules.max_delta
            shares[1][asking] = rival / rules.adversary_max_delta
            for share in shares:
                share[asking] *= rules.settings.shield_tries[attempt]  # as the shield shortens their sum
            return deltas + rival

        if request.role == ADVERSARY:
            return monitor.step_adversary(worlds, propose)
        transitions = monitor.step_protagonist(worlds, propose)
        if not shares:
            return transitions
        own, rival = shares[0][worlds], shares[1][worlds]
        if rules.settings.shield:  # a correction that the shield has added to the sum counts as the protagonist's
            asked = np.clip(own + rival * (rules.adversary_max_delta / rules.max_delta), -1, 1)
            own = np.clip(own + (transitions.actions - asked), -1, 1).astype(np.float32)
        return transitions._replace(actions=own, rival_actions=rival)
