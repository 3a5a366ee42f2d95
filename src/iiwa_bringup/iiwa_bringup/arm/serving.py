"""An arm that serves goals: it takes control for each, from wherever it is, and leaves it to other programs between."""

from typing import Any

import numpy as np

from arl_common.liveness import IDLE
from iiwa_bringup.arm.backend import Arm
from iiwa_bringup.arm.motion import ARRIVED, Interrupted
from iiwa_bringup.arm.operator import READY
from rade_sim.collision.geometry import CLEAR
from rade_sim.planning.free_space import PlanningError
from rade_sim.task.messages import MoveResults
from rade_sim.task.pose_error import displacements
from rade_sim.task.state import WorldState
from sake_gripper_driver.interface import HOLDING

STILL_SECONDS = 0.12  # for which the arm must have rested when a goal takes it over
SETTLING_SECONDS = 1.0  # that a goal waits for this
LIGHT_TORQUE = 2  # times the torque limit: the hardest contact of the two objects from which a goal begins


class ServingArm(Arm):
    """A reset to joints that are not finite takes control where the arm is. An interruption gives control up.

    One confirmation covers all goals, until a stop. Between goals the arm may move, press on things and let go of its
    object; the driver, the session and the nodes are watched as ever.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._confirmed = False
        self._bias_is_clear = False  # at the first confirmation, the held object may hang on the fixed one
        self._bias: np.ndarray | None = None  # the guards', which they do not have between goals
        self._rest = np.full(7, np.nan)  # the joints near which it has stayed
        self._rests_since = np.inf  # a stamp
        self.tracked_offset: np.ndarray | None = None  # (6,), to which a rehearsal's fixed object has yet to follow

    def reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Take control, or do as any arm that has it."""
        if np.isfinite(states.joints).all():
            self._require_control()
            return super().reset(worlds, states)
        self._require_confirmation()
        self._believe(states.believed_offset[0])
        with self._guarded():
            self._take_over()
        return self._measure(CLEAR, self._space.clearances(self._guards.joints[None], self._margins))

    def move(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Make a move of the present goal."""
        self._require_control()
        return super().move(worlds, targets, refused)

    def idle(self) -> None:
        """Keep watch for a moment, or go through the preflight if a confirmation is due."""
        if self._in_control:
            try:
                super().idle()
            except Interrupted:
                with self._guarded():
                    self._release()
            return
        with self._guarded():
            if self._confirmed:
                self._stand_by()
            else:
                self._take_control(np.empty(0))
                self._confirmed = True
                self._release(after_goal=False)

    def _require_confirmation(self) -> None:
        if not self._confirmed:
            raise Interrupted(self._operator.cause or "the operator has not confirmed")

    def _require_control(self) -> None:
        self._require_confirmation()
        if not self._in_control:
            raise Interrupted("the goal has been given up")

    def _stop(self, cause: str) -> None:
        self._confirmed = False
        super()._stop(cause)

    def _give_up_control(self) -> None:
        """After a contact in a rehearsal, as after a stop, ask for a new confirmation."""
        self._confirmed = False
        super()._give_up_control()

    def _object_moved_nearby(self) -> None:
        """Go on: a caller that sends a goal knows that the object has been moved."""

    def _confirmed_path(self, start: np.ndarray) -> np.ndarray:
        """Run the preflight. An arm that presses on something will back away along its last line."""
        del self._retreat[2:]

        def plan(joints: np.ndarray) -> tuple[np.ndarray, str]:
            goals = f"accept goals, each of which moves the arm from where it then is, {self._limits}"
            if self._at_contact():
                return np.vstack([joints, *self._retreat[1:]]), f"move back from the contact as it came, and {goals}"
            return joints[None], goals

        return self._preflight.run(plan, self._at_contact)

    def _planned_path(self, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Return a path. If there is none, the arm has not moved, so only the goal ends."""
        try:
            return super()._planned_path(start, goal)
        except PlanningError as error:
            raise Interrupted(str(error)) from None

    def _release(self, after_goal: bool = True) -> None:
        """Leave the arm, which is at rest, to other programs."""
        guards = self._guards
        if after_goal and guards.profile.torque and not self._bias_is_clear and not self._may_touch():
            self._preflight.measure_bias_again()
            self._bias_is_clear = True
        self._trail = []
        self._motion.leaving_contact = False
        self._bias, guards.bias = guards.bias, None
        guards.end_contact_allowance()
        guards.must_hold = False
        self._rest, self._rests_since = guards.joints, guards.stamp - STILL_SECONDS

    def _stand_by(self) -> None:
        """Watch an arm that others may move, and note since when it has rested."""
        guards = self._guards
        self._motion.watch()
        guards.touched = None
        if not np.abs(guards.joints - self._rest).max() <= ARRIVED:
            self._rest, self._rests_since = guards.joints, guards.stamp
        if self.tracked_offset is not None and self._is_still:
            geometry = self._space.geometry
            placed = displacements(self.tracked_offset[None], geometry.fixed_centre)
            if geometry.fixed_gaps(guards.joints[None], placed)[0] > 0:  # else it would shove a simulated arm
                self._true_offset = self.tracked_offset
                self._place_object(self.tracked_offset)
                self.tracked_offset = None
        self._operator.show(READY, "paused; resume lets goals move it" if self._operator.paused else "")

    @property
    def _is_still(self) -> bool:
        return self._guards.stamp - self._rests_since >= STILL_SECONDS

    def _may_touch(self) -> bool:
        """Tell whether the pose error could put the fixed object against the arm."""
        return self._fixed_gap() < self._margins.error_reach(self._space.geometry)

    def _take_over(self) -> None:
        """Take control at the measured joints. Raise `Interrupted` if the arm is not fit for a goal."""
        guards, motion = self._guards, self._motion
        if self._in_control:  # the word that the last goal is over has been overtaken
            self._release()
        motion.controller.wake()
        deadline = guards.clock() + SETTLING_SECONDS
        self._stand_by()
        while not self._is_still:
            if guards.clock() > deadline:
                raise Interrupted("the arm is moving; send the goal when the other program has brought it to rest")
            self._stand_by()
        if self._operator.paused:
            raise Interrupted("the operator has paused the arm")
        if guards.profile.gripper and guards.gripper != HOLDING:
            raise Interrupted(f"the gripper's state is {guards.gripper}, not {HOLDING}")
        assert self._bias is not None  # the preflight has measured it
        may_touch = self._may_touch()
        load = np.abs(guards.torques - self._bias).max()
        allowed = guards.profile.limits.torque * (LIGHT_TORQUE if may_touch else 1)
        if load > allowed:
            raise Interrupted(f"the arm presses on something with {load:.1f} Nm; a goal begins from up to {allowed:g}")

        guards.bias = self._bias
        guards.must_hold = bool(guards.profile.gripper)
        if may_touch:
            guards.begin_contact_allowance()
        motion.set_out_from(guards.joints)
        motion.leaving_contact = True
        self.tracked_offset = None
        self._trail = [motion.commanded]
        self._operator.show(IDLE)
