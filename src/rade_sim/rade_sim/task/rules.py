"""The task's rules, for every back end: how a move ends, and what a whole path comes to."""

import math
from typing import NamedTuple

import numpy as np

from arl_common.errors import InputError
from arl_common.jit import kernel
from rade_sim.collision.geometry import CLEAR, NOMINAL, TOUCH, Geometry
from rade_sim.collision.kernels.measure import in_workspace
from rade_sim.scene.schema import Scene
from rade_sim.task.conditions import Conditions
from rade_sim.task.margins import Margins
from rade_sim.task.messages import BLOCKED, COLLISION, RUNNING, SUCCESS, TIMEOUT, WORKSPACE, Outcome
from rade_sim.task.observation import Observer
from rade_sim.task.pose_error import bounds, displacements
from rade_sim.task.rewards import Rewards
from rade_sim.task.settings import GRASP_ROTATION, USUAL_GRASP_ERROR, TaskSettings
from rade_sim.task.state import WorldState
from rade_sim.task.twists import Twists

TOUCH_MOVES = 3  # times the scene's moves, that an episode with touch may make, retreats included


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
        if not in_workspace(workspace, centres[k]):
            outcomes[k] = WORKSPACE
        if contacts[k] != CLEAR:
            outcomes[k] = COLLISION


class PathScore(NamedTuple):
    """What a path comes to, up to the move that ends its episode."""

    outcome: Outcome  # RUNNING if no move does
    moves: int  # how many count
    total_reward: float
    contact: int  # the pair of bodies that touched in the last of them, or CLEAR


class Rules:
    """What a scene and the settings make of a move: its outcome, its reward and the next observation."""

    def __init__(self, scene: Scene, settings: TaskSettings) -> None:
        self.scene, self.settings = scene, settings
        self.geometry = Geometry(scene)
        task, model = scene.task, scene.robot.arm
        self.limits = model.limits if settings.capabilities.can_teleport else model.driven_limits  # (7,) radians
        self.margins = Margins(settings.shield_margin / 1000, settings.allowed_error, settings.pose_error_turn)
        self.conditions = Conditions(self.geometry, settings, model.driven_limits)
        self.max_delta = min(settings.step, task.max_step)
        self.adversary_max_delta = min(settings.adversary_step, task.max_step)
        self.horizon = settings.horizon_within(task.max_moves)
        if settings.feels:
            self.horizon = TOUCH_MOVES * task.max_moves
        self.observer = Observer(self.geometry, settings.observation)
        self.twists: Twists | None = None  # how the protagonist's actions become joint deltas, if they are not these
        if settings.actions == "twists":
            self.twists = Twists(self.geometry, self.observer, settings.shortest_stride / 1000, self.max_delta)
        self.rewards = Rewards(settings, self.horizon, self.max_delta, task.success_distance)
        self.fixed_centre = np.array([scene.fixed.centre])  # (1, 3), where the scene has it

    @property
    def grasp_doubt(self) -> float:
        """The grasp error (mm) that touch allows for. An arm's is never none, whatever the policy was trained for."""
        least = 0.0 if self.settings.capabilities.can_displace else USUAL_GRASP_ERROR
        return max(self.settings.grasp_error, least)

    @property
    def doubt(self) -> tuple[np.ndarray, np.ndarray]:
        """The largest errors (6,) of the fixed object's pose and of the grasp among which touch looks."""
        return bounds(self.settings.doubt_mm, self.settings.pose_error_turn), bounds(self.grasp_doubt, GRASP_ROTATION)

    def may_not_be_free(self, joints: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """Tell at which `joints` (n, 7) the guesses, by their mean and spread (n, 6), leave success in doubt.

        Where nothing knows the true pose, an attempt by touch goes on until they do not.
        """
        centres, reach = self.fixed_centre + means[:, :3], 2 * spreads[:, :3] + self.doubt[1][:3]
        beyond = np.maximum(np.abs(self.geometry.held_centres(joints) - centres) - reach, 0)
        return np.linalg.norm(beyond, axis=1) < self.scene.task.success_distance

    def fixed_centres(self, states: WorldState) -> np.ndarray:
        """Return where the fixed object's centre (n, 3) truly is, in the base frame."""
        return self.fixed_centre + states.true_offset[:, :3]

    def grasps(self, states: WorldState) -> np.ndarray:
        """Return the true transforms (n, 3, 4) or (1, 3, 4) of the held object in the flange frame."""
        return displacements(states.grasp_offset, self.geometry.held_centre)

    def judge(
        self, joints: np.ndarray, contacts: np.ndarray, fixed_centres: np.ndarray, grasps: np.ndarray = NOMINAL
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the outcomes of moves that ended at `joints`, time-outs aside, and the centres' distances (m)."""
        outcomes, distances = np.empty(len(joints), np.int64), np.empty(len(joints))
        centres = self.geometry.held_centres(joints, grasps=grasps)
        goal = self.scene.task.success_distance
        _judge(centres, fixed_centres, contacts, self.geometry.workspace, goal, outcomes, distances)
        return outcomes, distances

    def mark_timeouts(self, outcomes: np.ndarray, numbers: np.ndarray) -> None:
        """Change the `outcomes` of moves that were the last allowed. Their `numbers` count from 1."""
        outcomes[(numbers >= self.horizon) & (outcomes == RUNNING)] = TIMEOUT

    def mark_by_touch(
        self, outcomes: np.ndarray, numbers: np.ndarray, near: np.ndarray | bool, in_doubt: np.ndarray | bool
    ) -> None:
        """Take back the successes that are `in_doubt`, and mark the time-outs.

        An arm that is still `near` the fixed object keeps one move in hand for a retreat.
        """
        outcomes[(outcomes == SUCCESS) & in_doubt] = RUNNING
        self.mark_timeouts(outcomes, numbers + near)

    def score_path(
        self,
        path: np.ndarray,
        contacts: np.ndarray,
        clearances: np.ndarray,
        *,
        fixed_centre: np.ndarray | None = None,
        deltas: np.ndarray | None = None,
        refused: np.ndarray | None = None,
        limited: bool = True,
        grasps: np.ndarray = NOMINAL,
        numbers: np.ndarray | None = None,
        near: np.ndarray | bool = False,
        in_doubt: np.ndarray | bool = False,
    ) -> PathScore:
        """Judge and reward the n moves of `path` (n + 1, 7) as the monitor would have, given their swept checks.

        `fixed_centre` (1, 3) and `grasps` (1, 3, 4) are the true ones. `deltas` are what the policy asked for, and
        `refused` marks the moves that were not made. Unless `limited`, the horizon does not end the episode, and each
        move counts as a first. `numbers`, `near` and `in_doubt` are as for `mark_by_touch`.
        """
        centre = self.fixed_centre if fixed_centre is None else fixed_centre
        outcomes, distances = self.judge(path, np.append(CLEAR, contacts).astype(np.int64), centre, grasps)
        outcomes = outcomes[1:]
        if refused is not None:
            outcomes[refused] = BLOCKED
        if limited:
            numbers = np.minimum(np.arange(len(outcomes)) + 1 if numbers is None else numbers, self.horizon)
            self.mark_by_touch(outcomes, numbers, near, in_doubt)
        else:
            numbers = np.ones(len(outcomes), np.int64)
        deltas = np.diff(path, axis=0) if deltas is None else deltas
        rewards = self.rewards(outcomes, numbers, deltas, (distances[:-1], distances[1:]), clearances)
        ends = np.flatnonzero(outcomes != RUNNING)
        if not len(ends):
            return PathScore(Outcome.RUNNING, len(outcomes), float(rewards.sum()), CLEAR)
        last = int(ends[0])
        return PathScore(Outcome(outcomes[last]), last + 1, float(rewards[: last + 1].sum()), int(contacts[last]))

    def progress_left(self, states: WorldState) -> np.ndarray:
        """Return the reward for progress that is still to be had from each state."""
        clear = np.full(len(states.joints), CLEAR)
        _, distances = self.judge(states.joints, clear, self.fixed_centres(states), self.grasps(states))
        return self.rewards.progress_left(distances)

    def start_problem(self, starts: np.ndarray) -> tuple[int, str] | None:
        """Return the index of one of `starts` (n, 7) at which no episode can begin, and why."""
        beyond = np.argwhere(~(np.abs(starts) <= self.limits))
        if len(beyond):
            index, joint = beyond[0]
            return int(index), f"A{joint + 1} is beyond its limit of ±{self.limits[joint]:.4f} radians"
        nearest = self.geometry.nearest(starts)
        outcomes, _ = self.judge(starts, np.where(nearest.clearances < TOUCH, nearest.pairs, CLEAR), self.fixed_centre)
        ended = np.flatnonzero(outcomes != RUNNING)
        if len(ended):
            index = int(ended[0])
            reasons = {
                COLLISION: "the {} touches the {}".format(*self.geometry.pair_names(nearest.pairs[index])),
                WORKSPACE: "the held centre is outside task.workspace",
                SUCCESS: "the objects are already task.success_distance apart",
            }
            return index, reasons[outcomes[index]]
        if inside := self.geometry.swallowed(starts):
            row, inner, outer = inside
            return row, f"the {inner} is inside the {outer}"
        return None

    def check_starts(self, starts: np.ndarray, field: str) -> None:
        """Raise an `InputError` unless an episode can begin at each of `starts` (n, 7)."""
        if starts.shape[1:] != (7,):
            raise InputError(f"{field}: a start is seven angles within the joint limits, in radians")
        if problem := self.start_problem(starts):
            index, reason = problem
            rule = "a start must be within the joint limits, clear, in the workspace and not yet free"
            raise InputError(f"{field}[{index}]: {reason}; {rule}")
