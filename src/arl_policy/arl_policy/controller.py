"""A trained policy as a controller for a program that moves the arm itself. It needs neither ROS nor torch."""

import logging
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from arl_common.errors import InputError
from arl_common.inputs import user_path
from arl_common.protocol import Observations
from arl_policy.evaluation.admission import admit, distance, is_free
from arl_policy.runs.arm_limits import MoveLimits, accepted_error
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import load_actor, scene_differences
from rade_sim.backends.registry import REAL
from rade_sim.collision.geometry import CLEAR
from rade_sim.robot.trajectory import nearest_on_line
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.task.chooser import Chooser
from rade_sim.task.feeler import UNEXPLAINED, Feeler
from rade_sim.task.messages import RUNNING, SUCCESS, WORKSPACE
from rade_sim.task.pose_error import displacements, error_between
from rade_sim.task.poses import describe_change, offset_of, pose_of
from rade_sim.task.rules import Rules
from rade_sim.task.settings import AttemptSettings, refuse_metres

ELSEWHERE = 0.05  # radians by which a joint may be off the last move's line before the arm counts as moved by others
_TOUCHED_ELSEWHERE = f"a touch was felt with a joint over {ELSEWHERE:g} radians from the move's line"
Pose = tuple[ArrayLike, ArrayLike]  # a position (x, y, z) in metres, and a quaternion (x, y, z, w)


class Step(NamedTuple):
    """What the arm is to do next. Lengths are in metres, in the scene as it is believed to be."""

    status: Literal["move", "retreat", "done", "blocked"]
    target: np.ndarray | None  # (7,) radians, to reach on a straight line in joint space; None if the attempt is over
    cause: str  # why it is blocked
    may_touch: bool  # with touch: whether the move must be slow, and stop at a touch
    moves: int  # how many the attempt has made so far
    distance: float  # between the objects' centres
    clearance: float  # the least gap of any two parts that must not touch


class Controller:
    """Call `step` with the measured joints, and go to its target, until it has none. A further call tries anew.

    `scene` replaces the run's own. `shield_margin`, `pose_error` and `doubt` are in millimetres, and default to the
    limits of a real arm. `pose_origin` (x, y, z, roll, pitch, yaw) is the fixed object's pose as it would be reported
    where the scene has it; by default, at its centre and unrotated. Bad input raises a `ValueError` that names it.
    """

    def __init__(
        self,
        run: Run | str | Path,
        scene: Scene | str | Path | None = None,
        *,
        shield_margin: float | None = None,
        pose_error: float | None = None,
        touch: bool = False,
        doubt: float | None = None,
        pose_origin: ArrayLike | None = None,
        seed: int = 0,
    ) -> None:
        run = run if isinstance(run, Run) else Run(run)
        own_scene = run.scene  # a run on a Gymnasium environment is refused here
        if not isinstance(scene, Scene):
            scene = own_scene if scene is None else load_scene(scene)
        given = {"shield_margin": shield_margin, "pose_error": pose_error}
        given = {name: value for name, value in given.items() if value is not None}
        refuse_metres(given | {"doubt": doubt or 0})
        limits = MoveLimits.parse({"pose_error": accepted_error(run.settings.pose_error)} | given, "")
        own = {"backend": REAL.name, "touch": touch, "doubt": doubt}
        self._rules = Rules(scene, AttemptSettings.parse(run.settings.task_values() | dict(limits) | own, ""))
        if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed: should be a whole number from 0, but is {seed!r}")
        self._origin = None if pose_origin is None else _numbers(pose_origin, 6, "pose_origin", "metres and radians")
        self._actor = load_actor(run.policy, self._rules, seed)
        self._rehearsing_actor = load_actor(run.policy, self._rules, seed)
        for remark in filter(None, (run.unfinished(), scene_differences(run.policy, scene))):
            logging.getLogger(__name__).warning(remark)
        self._chooser = Chooser(self._rules)
        self._told = self._believed = np.zeros(6)  # the fixed object's offsets
        self._feeler: Feeler | None = None
        self._attempts = self._moves = 0
        self._last: tuple[np.ndarray, Step] | None = None  # where the move under way began

    def step(
        self, joints: ArrayLike, pose: Pose | None = None, *, touched: bool = False, torques: ArrayLike | None = None
    ) -> Step:
        """Return the next move from the measured `joints`, A1 to A7 in radians.

        `pose` is the fixed object's, in the base frame; by default the last one given, or else the scene's. It is
        latched as an attempt begins, and one that then differs by more than the pose error ends the attempt.
        With touch, say whether the last move ended early because it `touched`, and give the external `torques`
        (7, in Nm, less their bias) of that touch if the arm senses them.
        """
        joints = self._checked_joints(joints)
        told = self._told if pose is None else self._offset(pose)
        if not isinstance(touched, bool | np.bool_):
            raise InputError(f"touched: should be True or False, but is {touched!r}")
        if (touched or torques is not None) and not self._rules.settings.feels:
            raise InputError("touched and torques: apply only to a controller that was made with touch=True")
        measured = None if torques is None else _numbers(torques, 7, "torques", "Nm")
        if touched and self._last is None:
            raise InputError("touched: applies only to the end of a move, but no attempt is under way")

        last, self._last = self._last, None
        if last is None or not _is_on_the_way(joints, last[0], last[1].target):
            step = self._answer(joints, "blocked", cause=_TOUCHED_ELSEWHERE) if touched else self._begin(joints, told)
        elif cause := self._has_moved(told):
            self._told, step = told, self._answer(joints, "blocked", cause=cause)
        else:
            step = self._go_on(*last, joints, bool(touched), measured)
        if step.target is not None:
            self._last = (joints, step._replace(target=step.target.copy()))
        return step

    def reset(self, forget: bool = False) -> None:
        """End the attempt; the next `step` begins one. What touch has learned stays, unless it is to `forget`."""
        self._last = None
        if forget:
            self._feeler = None

    @property
    def pose(self) -> tuple[np.ndarray, np.ndarray]:
        """The fixed object's position and quaternion: as told, or with touch as learned so far."""
        offset = self._feeler.belief.mean if self._feeler else self._told
        return pose_of(offset, self._rules.geometry.fixed_centre, self._origin)

    @property
    def spread(self) -> np.ndarray:
        """With touch, that pose's standard deviations (6,): along x, y and z in metres, then about them in radians."""
        return self._feeler.belief.spread if self._feeler else self._rules.doubt[0] / 3**0.5

    def save_scene(self, path: str | Path) -> None:
        """Write a new scene file with the fixed object where touch has found it, and the starts moved along."""
        from rade_sim.planning.calibration import write_learned_scene  # slow to import, and rarely needed

        if self._feeler is None:
            raise InputError("nothing has been learned by touch, so there is no scene to save")
        write_learned_scene(user_path(path), self._rules.scene, self._feeler.belief.mean, self.spread)

    def _checked_joints(self, joints: ArrayLike) -> np.ndarray:
        angles = _numbers(joints, 7, "joints", "radians")
        limits = self._rules.scene.robot.arm.limits
        beyond = np.flatnonzero(np.abs(angles) > limits + 0.01)
        if len(beyond):
            joint = beyond[0]
            raise InputError(
                f"joints: A{joint + 1} is {angles[joint]:g}, beyond its limit of ±{limits[joint]:.3f} radians"
            )
        return angles

    def _offset(self, pose: Any) -> np.ndarray:
        try:
            position, quaternion = pose
        except (TypeError, ValueError):
            raise InputError("pose: should be a position (x, y, z) and a quaternion (x, y, z, w), as a pair") from None
        position = _numbers(position, 3, "the pose's position", "metres")
        quaternion = _numbers(quaternion, 4, "the pose's quaternion", "the order x, y, z, w")
        return offset_of(position, quaternion, self._rules.geometry.fixed_centre, self._origin)

    def _has_moved(self, told: np.ndarray) -> str | None:
        [change] = error_between(self._told[None], told[None])
        if (np.abs(change) <= self._rules.margins.error_bounds).all():
            return None
        return f"the fixed object has moved by {describe_change(change)} since the attempt began"

    def _begin(self, joints: np.ndarray, told: np.ndarray) -> Step:
        """Latch the pose, and make the first move if the policy may try from here."""
        rules = self._rules
        self._told = self._believed = told
        self._attempts += 1
        self._moves = 0
        if rules.settings.feels:
            if self._feeler is None or not self._feeler.is_about(told):
                self._feeler = Feeler(rules, self._chooser, told)
            self._feeler.begin()
            self._feeler.belief.cleared(joints)
        if is_free(rules, joints, told) and self._outcome(joints) != RUNNING:
            return self._answer(joints, "done")
        try:
            belief = self._feeler.belief if self._feeler else None
            self._believed = admit(rules, self._rehearsing_actor, joints, told, belief)
        except InputError as cause:
            return self._answer(joints, "blocked", cause=str(cause))
        return self._choose(joints)

    def _go_on(
        self, start: np.ndarray, last: Step, joints: np.ndarray, touched: bool, torques: np.ndarray | None
    ) -> Step:
        """Take in how the `last` move from `start` went."""
        self._moves += 1
        if self._feeler and last.status == "move":
            if not touched:
                self._feeler.belief.cleared(start, joints)
            elif self._feeler.belief.touched(start, joints, torques):
                return self._answer(joints, "retreat", self._feeler.retreat(start, joints))
            else:
                self._feeler = None
                return self._answer(joints, "blocked", cause=UNEXPLAINED)
        outcome = self._outcome(joints, near=last.may_touch or last.status == "retreat")
        if outcome == RUNNING:
            return self._choose(joints)
        if outcome == SUCCESS:
            return self._answer(joints, "done")
        if outcome == WORKSPACE:
            return self._answer(joints, "blocked", cause="the held centre has left task.workspace")
        return self._answer(joints, "blocked", cause=f"the object is not free after {self._moves} moves")

    def _choose(self, joints: np.ndarray) -> Step:
        rules = self._rules

        def ask(observations: np.ndarray, attempt: int) -> np.ndarray:
            return self._actor(Observations(observations, self._attempts, attempt))

        if self._feeler:
            target, refused, may_touch = self._feeler.choose(joints, ask)
        else:
            seen = rules.observer(joints[None], self._believed_pose())
            choice = self._chooser.choose(np.arange(1), joints[None], self._believed[None], lambda _, k: ask(seen, k))
            target, refused, may_touch = choice.targets[0], bool(np.any(choice.refused)), False
        if refused:
            first, second = rules.geometry.pair_names(rules.geometry.nearest(joints[None], self._believed_pose())[1][0])
            cause = f"the shield allows none of the policy's moves; the {first} is nearest to the {second}"
            return self._answer(joints, "blocked", cause=cause)
        return self._answer(joints, "move", target, may_touch=may_touch)

    def _believed_pose(self) -> np.ndarray:
        offset = self._feeler.belief.mean if self._feeler else self._believed
        return displacements(offset[None], self._rules.geometry.fixed_centre)

    def _outcome(self, joints: np.ndarray, near: bool = False) -> int:
        """Judge the attempt as the monitor does an arm's."""
        rules = self._rules
        outcomes, _ = rules.judge(joints[None], np.array([CLEAR]), rules.fixed_centre + self._told[:3])
        belief = self._feeler.belief if self._feeler else None
        in_doubt = belief is not None and rules.may_not_be_free(joints[None], belief.mean[None], belief.spread[None])
        rules.mark_by_touch(outcomes, np.array([self._moves]), near, in_doubt)
        return int(outcomes[0])

    def _answer(
        self,
        joints: np.ndarray,
        status: Literal["move", "retreat", "done", "blocked"],
        target: np.ndarray | None = None,
        cause: str = "",
        may_touch: bool = False,
    ) -> Step:
        clearance = max(0.0, float(self._rules.geometry.nearest(joints[None], self._believed_pose()).clearances[0]))
        return Step(status, target, cause, may_touch, self._moves, distance(self._rules, joints, self._told), clearance)


def _is_on_the_way(joints: np.ndarray, start: np.ndarray, target: Any) -> bool:
    return bool(np.abs(joints - nearest_on_line(joints, start, target)).max() <= ELSEWHERE)


def _numbers(values: Any, count: int, name: str, unit: str) -> np.ndarray:
    """Return a copy of `count` finite numbers."""
    try:
        numbers = np.array(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name}: should be {count} numbers, in {unit}") from None
    if numbers.shape != (count,):
        raise InputError(f"{name}: should be {count} numbers, in {unit}, but has the shape {numbers.shape}")
    if not np.isfinite(numbers).all():
        raise InputError(f"{name}: should be finite, but is {numbers.tolist()}")
    return numbers
