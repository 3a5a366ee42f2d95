"""A scene as the schedule sees it, and its worlds in this process: the graph's monitor and actors, called directly."""

from typing import TYPE_CHECKING

import numpy as np

from arl_common.protocol import ADVERSARY, PROTAGONIST, EpisodeRequest
from arl_policy.learning.actor import Actor
from arl_policy.learning.networks import actor_network
from arl_policy.learning.worlds import Conversion, Experience, Problem
from rade_sim.backends.base import Simulator
from rade_sim.collision import ik
from rade_sim.collision.kernels.kinematics import FIXED, FLANGE, HELD
from rade_sim.env import spaces
from rade_sim.planning.way_out import WayOut
from rade_sim.task.messages import BLOCKED, SUCCESS, TIMEOUT, Transitions, is_terminal
from rade_sim.task.monitor import Monitor
from rade_sim.task.placements import follow
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.state import JOINT_COUNT, WorldState
from rade_sim.task.turns import Turns

if TYPE_CHECKING:
    from arl_policy.runs.settings import Settings


HIDDEN_SCALE = 4.0  # of what the errors change in an observation, as a case's features have it


class SceneCases:
    """The `CaseSource` of a scene: starts along the way out, each with a placement and errors of pose and grasp."""

    def __init__(self, rules: Rules, way: WayOut) -> None:
        self._rules, self._way = rules, way

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the rows of random `WorldState`s."""
        return self._rules.conditions.draw(WorldState.at(self._way.starts(count, rng)), rng).rows()

    def describe(self, states: np.ndarray) -> np.ndarray:
        """Return what the protagonist observes, and how that would differ if it knew the true pose and grasp."""
        rules, cases = self._rules, WorldState.from_rows(states)
        geometry = rules.geometry
        true = displacements(cases.true_offset, geometry.fixed_centre)
        frames = ik.homogeneous(geometry.frames(cases.joints, true, grasps=rules.grasps(cases)))
        as_if_grasped_well = frames[:, FLANGE] @ np.linalg.inv(frames[:, HELD]) @ frames[:, FIXED]
        seen = rules.observer(cases.joints, displacements(cases.believed_offset, geometry.fixed_centre))
        hidden = rules.observer(cases.joints, as_if_grasped_well[:, :3].copy()) - seen
        return np.hstack([seen, np.tanh(HIDDEN_SCALE * hidden)])

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        """Return the joints (n, 7) at which the objects are to each other as they are, in the scene as written."""
        cases, rules = WorldState.from_rows(states), self._rules
        if not cases.believed_offset.any():
            return cases.joints
        placed = cases.believed_offset
        return follow(rules.geometry, cases.joints, placed, np.zeros_like(placed), rules.limits)[0]


def problem_of(rules: Rules, way: WayOut | None = None) -> Problem:
    """Return what training is told of a scene: its training starts, and any `way` out that was explored from them."""
    starts = WorldState.at(rules.scene.find_starts("train"))
    pay = rules.settings.progress_reward / rules.scene.task.success_distance  # for a metre

    def detour_left(rows: np.ndarray) -> np.ndarray:
        if not way:
            return np.zeros(len(rows))
        states = WorldState.from_rows(rows)
        return pay * way.detours(states.joints, displacements(states.true_offset, rules.geometry.fixed_centre))

    least, most = rules.rewards.value_range
    longest = pay * way.longest_detour if way else 0.0
    return Problem(
        *spaces(rules),
        starts=starts.rows(),
        start_observations=rules.observer(starts.joints),
        coordinates=JOINT_COUNT,
        value_range=(least - longest, most + longest),
        failure_value=rules.rewards.failure_value,
        shaping_left=lambda states: rules.progress_left(WorldState.from_rows(states)) + detour_left(states),
        detour_left=detour_left if way else None,
        cases=SceneCases(rules, way) if way and rules.settings.capabilities.can_teleport else None,
        own_actions=rules.twists.actions if rules.twists else None,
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


def protagonist_scale(rules: Rules) -> float | Conversion:
    """Return what makes joint deltas of the protagonist's actions."""
    return rules.twists.deltas if rules.twists else rules.max_delta


def training_actor(role: int, rules: Rules, settings: "Settings") -> Actor:
    """Return the actor that explores for `role` in a run."""
    network = actor_network(rules.observer.size, JOINT_COUNT, settings.hidden)
    scale = protagonist_scale(rules) if role == PROTAGONIST else rules.adversary_max_delta
    return Actor(role, network, scale, settings.seed, sampled=True)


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
