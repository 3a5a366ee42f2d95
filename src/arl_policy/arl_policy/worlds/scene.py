"""A scene as the schedule sees it, and its worlds in this process: the graph's monitor and actors, called directly."""

from typing import TYPE_CHECKING

import numpy as np

from arl_common.protocol import ADVERSARY, PROTAGONIST, EpisodeRequest
from arl_policy.learning.actor import Actor
from arl_policy.learning.networks import actor_network
from arl_policy.learning.worlds import Experience, Problem
from rade_sim.backends.base import Simulator
from rade_sim.env import spaces
from rade_sim.task.messages import BLOCKED, SUCCESS, TIMEOUT, Transitions, is_terminal
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.state import JOINT_COUNT, WorldState
from rade_sim.task.turns import Turns

if TYPE_CHECKING:
    from arl_policy.runs.settings import Settings


def problem_of(rules: Rules) -> Problem:
    """Return what training is told of a scene. Of its starts, that is the training ones alone."""
    starts = WorldState.at(rules.scene.find_starts("train"))
    return Problem(
        *spaces(rules),
        starts=starts.rows(),
        start_observations=rules.observer(starts.joints),
        coordinates=JOINT_COUNT,
        value_range=rules.rewards.value_range,
        failure_value=rules.rewards.failure_value,
        shaping_left=lambda states: rules.progress_left(WorldState.from_rows(states)),
    )


def experience_of(step: Transitions) -> Experience:
    """Return the monitor's transitions as a learner sees them."""
    return Experience(
        step.worlds,
        step.observations,
        step.actions,
        step.rival_actions,
        step.rewards,
        step.next_observations,
        terminated=is_terminal(step.outcomes),
        truncated=step.outcomes == TIMEOUT,
        refused=step.outcomes == BLOCKED,
        succeeded=step.outcomes == SUCCESS,
        states=step.world_states,
    )


def training_actor(role: int, rules: Rules, settings: "Settings") -> Actor:
    """Return the actor that explores for `role` in a run."""
    network = actor_network(rules.observer.size, JOINT_COUNT, settings.hidden)
    max_delta = rules.max_delta if role == PROTAGONIST else rules.adversary_max_delta
    return Actor(role, network, max_delta, settings.seed, sampled=True)


class LocalWorlds:
    """`Worlds` in this process, on the settings' back end unless another `simulator` is given."""

    def __init__(self, rules: Rules, settings: "Settings", simulator: Simulator | None = None) -> None:
        self._actors = [training_actor(role, rules, settings) for role in (PROTAGONIST, ADVERSARY)]
        self._simulator = simulator or settings.capabilities.open(rules.scene, settings.worlds, settings.speed)
        self._turns = Turns(Monitor(rules, self._simulator, settings.worlds), self._actors, settings.seed)

    def set_weights(self, role: int, version: int, weights: np.ndarray) -> None:
        """Give an actor new weights."""
        self._actors[role].set_weights(weights)

    def request(self, request: EpisodeRequest) -> None:
        """Make one step."""
        self._transitions = self._turns(request)

    def collect(self) -> Experience:
        """Return that step's experience."""
        return experience_of(self._transitions)

    def close(self) -> None:
        """Stop the simulator."""
        self._simulator.close()
