"""The one-process wiring: the same monitor and actors as the graph has, called directly."""

import numpy as np

from arl_policy.actor import training_actor
from arl_policy.learning.worlds import Problem
from arl_policy.settings import Settings
from rade_sim.env import spaces
from rade_sim.messages import ADVERSARY, PROTAGONIST, EpisodeRequest, Transitions
from rade_sim.monitor import Monitor
from rade_sim.simulator import open_simulator
from rade_sim.task import Rules
from rade_sim.turns import Turns


def problem_of(rules: Rules) -> Problem:
    """Return what training is told of a scene. Of its starts, that is the training ones alone."""
    starts = rules.scene.find_starts("train")
    values = rules.value_range, rules.failure_value
    return Problem(*spaces(rules), starts, rules.observe(starts), *values, rules.progress_left)


class LocalWorlds:
    """`Worlds` in this process."""

    def __init__(self, rules: Rules, settings: Settings) -> None:
        self._actors = [training_actor(role, rules, settings) for role in (PROTAGONIST, ADVERSARY)]
        self._simulator = open_simulator(rules.scene, settings, settings.worlds)
        self._turns = Turns(Monitor(rules, self._simulator, settings.worlds), self._actors, settings.seed)

    def set_weights(self, role: int, version: int, weights: np.ndarray) -> None:
        """Give an actor new weights."""
        self._actors[role].set_weights(weights)

    def request(self, request: EpisodeRequest) -> None:
        """Make one step."""
        self._transitions = self._turns(request)

    def collect(self) -> Transitions:
        """Return that step's transitions."""
        return self._transitions

    def close(self) -> None:
        """Stop the simulator."""
        self._simulator.close()
