"""The task's rules and rewards, for every back end. docs/method.md says which are the thesis's."""

import math

import numpy as np

from rade_sim.geometry import CLEAR, TOUCH, Geometry
from rade_sim.inputs import InputError
from rade_sim.jit import kernel
from rade_sim.kernels.measure import FEATURES
from rade_sim.margins import Margins
from rade_sim.messages import COLLISION, RUNNING, SUCCESS, TIMEOUT, WORKSPACE
from rade_sim.scene import Scene
from rade_sim.settings import TaskSettings


@kernel
def _distance(centres: np.ndarray, fixed: np.ndarray, k: int) -> float:
    other = fixed[k % len(fixed)]
    return math.sqrt(
        (centres[k, 0] - other[0]) ** 2 + (centres[k, 1] - other[1]) ** 2 + (centres[k, 2] - other[2]) ** 2
    )


@kernel
def _judge(
    centres: np.ndarray,
    fixed: np.ndarray,
    contacts: np.ndarray,
    workspace: np.ndarray,
    success_distance: float,
    outcomes: np.ndarray,
    distances: np.ndarray,
) -> None:
    for k in range(len(centres)):
        distances[k] = _distance(centres, fixed, k)
        outcomes[k] = SUCCESS if distances[k] >= success_distance else RUNNING
        for axis in range(3):
            if not workspace[0, axis] <= centres[k, axis] <= workspace[1, axis]:
                outcomes[k] = WORKSPACE
        if contacts[k] != CLEAR:
            outcomes[k] = COLLISION


@kernel
def _pay(
    outcomes: np.ndarray,
    moves: np.ndarray,
    deltas: np.ndarray,
    gains: np.ndarray,
    clearances: np.ndarray,
    penalties: np.ndarray,
    weights: tuple[float, float, float, float],
    rewards: np.ndarray,
) -> None:
    action_cost, progress_reward, clearance_cost, wanted = weights
    for k in range(len(outcomes)):
        if outcomes[k] > SUCCESS:
            rewards[k] = penalties[moves[k] - 1]
            continue
        squared = 0.0
        for delta in deltas[k]:
            squared += delta * delta
        shaping = progress_reward * gains[k] - clearance_cost * max(0.0, 1 - clearances[k] / wanted)
        rewards[k] = shaping + (1.0 if outcomes[k] == SUCCESS else -action_cost * math.sqrt(squared))


class Rules:
    """What a scene and the settings make of a move: its outcome, its reward and the next observation."""

    def __init__(self, scene: Scene, settings: TaskSettings) -> None:
        self.scene, self.settings, self.geometry = scene, settings, Geometry(scene)
        task = scene.task
        self.limits = scene.robot.arm.limits if settings.jumps else scene.robot.arm.driven_limits
        self.margins = Margins(settings.shield_margin / 1000, settings.allowed_error)  # of the shield
        self.step = min(settings.step, task.max_step)
        self.adversary_step = min(settings.adversary_step, task.max_step)
        self.horizon = min(settings.horizon or task.max_moves, task.max_moves)
        self.layout = FEATURES if settings.observation == "relative" else FEATURES[:1]
        self.observation_size = sum(width for _, width in self.layout)
        self.fixed_centre = np.array([scene.fixed.centre])
        self._workspace = np.array([task.workspace.min, task.workspace.max])

        # The standard penalty is -1 for each move left, this one included, discounted.
        left = np.arange(self.horizon, 0, -1) if settings.reward == "standard" else np.ones(self.horizon)
        self._penalties = -(1 - settings.gamma**left) / (1 - settings.gamma)
        self._weights = (
            settings.action_cost,
            settings.progress_reward / task.success_distance,
            settings.clearance_cost,
            settings.clearance_mm / 1000,
        )
        self.failure_value = float(self._penalties[0])  # the return of failing at once
        self.value_range = (self._least_return(), 1 + settings.progress_reward)

    def _least_return(self) -> float:
        """Bound the return from below: each move is as costly as can be, until a failure at the worst time or none."""
        settings, discounts = self.settings, self.settings.gamma ** np.arange(self.horizon + 1)
        cost = settings.clearance_cost + settings.action_cost * self.step * math.sqrt(7)
        before = -cost * (1 - discounts) / (1 - settings.gamma)  # of 0 to `horizon` moves
        # Discounted or not, the rewards for progress cannot lose more than the whole success distance.
        return float((before + discounts * np.append(self._penalties, 0)).min()) - settings.progress_reward

    def observe(self, joints: np.ndarray) -> np.ndarray:
        """Return what a policy sees (n, observation_size). It knows only the nominal scene."""
        return self.geometry.features(joints) if self.settings.observation == "relative" else joints.astype(np.float32)

    def judge(
        self, joints: np.ndarray, contacts: np.ndarray, fixed_centres: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the outcome of moves that ended at `joints`, time-outs aside, and the distance between the centres."""
        outcomes, distances = np.empty(len(joints), np.int64), np.empty(len(joints))
        centres, goal = self.geometry.held_centres(joints), self.scene.task.success_distance
        _judge(centres, fixed_centres, contacts, self._workspace, goal, outcomes, distances)
        return outcomes, distances

    def settle(
        self,
        outcomes: np.ndarray,
        moves: np.ndarray,
        deltas: np.ndarray,
        distances: tuple[np.ndarray, np.ndarray],
        clearances: np.ndarray,
    ) -> np.ndarray:
        """Mark time-outs in `outcomes`, and return the protagonist's rewards.

        `moves` counts from 1; `distances` are before and after the move.
        """
        outcomes[(moves >= self.horizon) & (outcomes == RUNNING)] = TIMEOUT
        rewards = np.empty(len(outcomes))
        gains = np.minimum(distances[1], self.scene.task.success_distance) - distances[0]
        _pay(outcomes, moves, deltas, gains, clearances, self._penalties, self._weights, rewards)
        return rewards

    def progress_left(self, joints: np.ndarray) -> np.ndarray:
        """Return the reward for progress that is still to be had from each pose."""
        _, distances = self.judge(joints, np.full(len(joints), CLEAR), self.fixed_centre)
        return self.settings.progress_reward * (1 - distances / self.scene.task.success_distance)

    def start_problem(self, starts: np.ndarray) -> tuple[int, str] | None:
        """Return a start at which no episode can begin, and why."""
        for index, joint in np.argwhere(~(np.abs(starts) <= self.limits))[:1]:
            return int(index), f"A{joint + 1} is beyond its limit of ±{self.limits[joint]:.4f} radians"
        nearest = self.geometry.nearest(starts)
        outcomes, _ = self.judge(starts, np.where(nearest.clearances < TOUCH, nearest.pairs, CLEAR), self.fixed_centre)
        for index in np.flatnonzero(outcomes)[:1]:
            return int(index), {
                COLLISION: "the {} touches the {}".format(*self.geometry.pair_names(nearest.pairs[index])),
                WORKSPACE: "the held centre is outside task.workspace",
                SUCCESS: "the objects are already task.success_distance apart",
            }[outcomes[index]]
        inside = self.geometry.swallowed(starts)
        return inside and (inside[0], "the {} is inside the {}".format(*inside[1:]))

    def check_starts(self, starts: np.ndarray, field: str) -> None:
        """Raise an `InputError` unless an episode can begin at each of `starts`."""
        if starts.shape[1:] != (7,):
            raise InputError(f"{field}: a start is seven angles within the joint limits, in radians")
        if problem := self.start_problem(starts):
            rule = "a start must be within the joint limits, clear, in the workspace and not yet free"
            raise InputError(f"{field}[{problem[0]}]: {problem[1]}; {rule}")
