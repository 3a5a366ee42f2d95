"""What must hold before an arm moves, at first and after every stop. It moves nothing, and ends with a confirmation."""

import contextlib
from collections.abc import Callable

import numpy as np

from iiwa_bringup.guards import FROZEN_SECONDS
from iiwa_bringup.motion import ARRIVED, Motion
from iiwa_bringup.operator import NOT_READY
from rade_sim.messages import Aborted
from rade_sim.planning import PlanningError
from rade_sim.process import START_SECONDS
from sake_gripper_driver.states import EMPTY, HOLDING, UNCALIBRATED

STILL_SECONDS = 0.5
MOST_BIAS = 3  # times the torque limit
_NO_JITTER = (
    "the angles at rest are the same to the last bit, so they are frozen or are echoed commands;"
    " set open_loop to false in the driver's system configuration"
)
_LOADING = {
    "release": "take hold of anything in the fingers, then confirm to open them",
    "calibrate": "keep the fingers empty, then confirm to calibrate them; they will close and open",
    "grip": "hold the object between the fingers as the scene has it, then confirm to close them",
}


class Preflight:
    """Call it with a function that plans from a pose, and with where that leads. It returns the confirmed path."""

    def __init__(self, motion: Motion) -> None:
        self._motion, self._guards, self._operator = motion, motion.guards, motion.operator
        self._bias: np.ndarray | None = None

    def __call__(self, plan: Callable[[np.ndarray], np.ndarray], goal: str) -> np.ndarray:
        """Try until all is well. Only a signal, or any fault of an unattended arm, raises `Aborted`."""
        while True:
            try:
                self._await_graph()
                self._load()
                self._guards.bias = self._bias
                pose = self._motion.pose = self._resting_pose()
                self._operator.show(NOT_READY, "planning")
                path = plan(pose)
                turn = np.abs(np.diff(path, axis=0)).max(1).sum()
                question = f"confirm to move {goal}, along {len(path) - 1} swept lines ({turn:.2f} rad), and go on"
                self._operator.ask(question, self._motion.watch_at_rest)
                self._bias = self._guards.bias  # from now on: after a stop, the arm may be pressing on something
                return path
            except (Aborted, PlanningError) as refusal:
                if self._guards.ending() or not self._operator.attended:
                    raise Aborted(str(refusal)) from None
                unplannable = isinstance(refusal, PlanningError)
                self._operator.show(NOT_READY, f"{refusal}" + "; move the arm by hand" * unplannable)
                with contextlib.suppress(Aborted):
                    while unplannable:  # the same pose would get the same answer
                        self._motion.watch_at_rest()
                self._pause()

    def _idle(self) -> None:
        """Listen, but heed only a signal: someone may be handling the arm."""
        self._motion.controller.spin()
        cause = self._guards.trouble()
        self._operator.take_stop()
        if self._guards.ending():
            raise Aborted(cause)

    def _pause(self) -> None:
        """Leave a refusal standing long enough to be read."""
        until = self._guards.clock() + STILL_SECONDS
        while self._guards.clock() < until:
            self._idle()

    def _await_graph(self) -> None:
        deadline = self._guards.clock() + START_SECONDS
        while awaited := self._guards.awaited():
            if not self._operator.attended and self._guards.clock() > deadline:
                raise Aborted(f"waited {START_SECONDS:g} s for {awaited}")
            self._operator.show(NOT_READY, f"waiting for {awaited}")
            self._idle()

    def _load(self) -> None:
        """Guide the operator until the gripper holds the object."""
        guards, operator = self._guards, self._operator
        if guards.profile.gripper and guards.gripper != HOLDING:
            guards.must_hold = False
            if guards.gripper not in (UNCALIBRATED, EMPTY) or not operator.attended:
                self._pause()  # it may only be starting
            if guards.gripper in (UNCALIBRATED, EMPTY) and operator.attended:
                for command in ("release", *["calibrate"] * (guards.gripper == UNCALIBRATED), "grip"):
                    operator.ask(_LOADING[command], self._idle)
                    operator.show(NOT_READY, f"the gripper is carrying out {command}")
                    if failure := self._motion.controller.work_gripper(command, self._idle):
                        raise Aborted(f"the gripper could not {command}: {failure}")
                self._pause()
            if guards.gripper != HOLDING:
                raise Aborted(f"the gripper's state is {guards.gripper}, not {HOLDING}; see diagnostics")
        guards.must_hold = True

    def _resting_pose(self) -> np.ndarray:
        """Watch the arm for a moment. Learn how its sensors behave at rest, and return where it is."""
        guards, samples = self._guards, {}
        guards.trouble()  # what is still wrong will be heard again
        self._motion.watch()
        first, jitters = guards.stamp, True
        while guards.stamp < first + STILL_SECONDS:
            self._motion.watch()
            samples[guards.stamp] = guards.joints, guards.torques
            jitters &= guards.unchanged < FROZEN_SECONDS / 2
        joints, torques = np.array(list(samples.values())).transpose(1, 0, 2)
        if np.ptp(joints, axis=0).max() > ARRIVED:
            raise Aborted("the arm is not at rest")
        if guards.doubted:
            raise Aborted("the angles have not changed since the arm failed to follow; move it by hand, or relaunch")
        if guards.profile.limits.jitter and not jitters:
            raise Aborted(_NO_JITTER)
        guards.jitters = jitters and guards.profile.limits.jitter
        if guards.bias is None:
            if np.abs(bias := torques.mean(0)).max() > MOST_BIAS * guards.profile.limits.torque:
                name = f"A{np.abs(bias).argmax() + 1}"
                raise Aborted(f"the external torque on {name} is too large to be a bias; check the tool's load data")
            guards.bias = bias
        # An arm that is where it was sent goes on from that command, so that the next one does not jump.
        return self._motion.pose if np.abs(joints[-1] - self._motion.pose).max() <= ARRIVED else joints[-1]
