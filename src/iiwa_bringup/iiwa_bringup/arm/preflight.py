"""What must hold before an arm moves, at first and after every stop. It moves nothing, and ends with a confirmation."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from arl_common.errors import Aborted
from arl_common.process import START_SECONDS
from arl_policy.runs.storage import read_json, reading, write_json
from iiwa_bringup.arm.guards import FROZEN_SECONDS, GRIPPER, SESSION
from iiwa_bringup.arm.motion import ARRIVED, Motion
from iiwa_bringup.arm.operator import NOT_READY
from rade_sim.planning.free_space import PlanningError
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
_LIVE = "the drives may be live, so end the FRI session before your hands go near; "

Plan = Callable[[np.ndarray], tuple[np.ndarray, str]]  # from a pose, to a path and to words for where it leads


class Preflight:
    """The checks, the loading of the object, and the question.

    The torques' bias is kept in `bias_file`, so that a relaunch does not take a contact for the bias.
    """

    def __init__(self, motion: Motion, bias_file: Path | None = None) -> None:
        self._motion, self._guards, self._operator = motion, motion.guards, motion.operator
        self._bias: np.ndarray | None = None
        self._bias_file = bias_file
        if bias_file and bias_file.exists():
            with reading(bias_file):
                self._bias = np.array(read_json(bias_file)["bias"], float)

    def __call__(self, plan: Plan, limits: str, at_contact: Callable[[], bool]) -> np.ndarray:
        """Try until all is well, and return the confirmed path.

        Only a signal, or any fault of an unattended arm, raises `Aborted`. The question states the `limits`.
        While the arm rests `at_contact`, the torque of that contact is no objection.
        """
        guards, operator = self._guards, self._operator
        while True:
            try:
                self._load()  # first, so that the driver need not run while hands are at the fingers
                self._await(guards.awaited)
                guards.bias = self._bias
                if not at_contact():
                    guards.allow_present_torque(False)
                pose = self._motion.pose = self._resting_pose()
                operator.show(NOT_READY, "planning")
                path, goal = plan(pose)
                turn = np.abs(np.diff(path, axis=0)).max(1).sum()
                way = f"along {len(path) - 1} swept lines ({turn:.2f} rad)"
                operator.ask(f"confirm to move {goal}, {way}, and go on, {limits}", self._motion.watch_at_rest)
                self._keep_bias()
                return path
            except (Aborted, PlanningError) as refusal:
                if guards.ending() or not operator.attended:
                    raise Aborted(str(refusal)) from None
                if isinstance(refusal, PlanningError):
                    operator.show(NOT_READY, f"{refusal}; jog the arm clear, or launch with other starts or margins")
                    self._await_another_pose()
                else:
                    operator.show(NOT_READY, str(refusal))
                self._pause()

    def _keep_bias(self) -> None:
        """Hold to the bias that was measured before the first move. After a stop, the arm may be pressing."""
        bias = self._guards.bias
        if self._bias is None and bias is not None and self._bias_file and self._guards.profile.torque:
            write_json(self._bias_file, {"bias": bias.tolist()})
        self._bias = bias

    def _await_another_pose(self) -> None:
        """Wait until something changes, as the same pose would get the same answer."""
        with contextlib.suppress(Aborted):
            while True:
                self._motion.watch_at_rest()

    def _idle(self, heed_stop: bool = False) -> None:
        """Listen, but heed only a signal and perhaps the operator: someone may be handling the arm."""
        self._motion.controller.spin()
        cause, stop = self._guards.trouble(), self._operator.take_stop()
        if self._guards.ending():
            raise Aborted(cause)
        if stop and heed_stop:
            raise Aborted(stop)

    def _pause(self) -> None:
        """Leave a refusal standing long enough to be read."""
        until = self._guards.clock() + STILL_SECONDS
        while self._guards.clock() < until:
            self._idle()

    def _await(self, awaited: Callable[[], str | None]) -> None:
        deadline = self._guards.clock() + START_SECONDS
        while name := awaited():
            if not self._operator.attended and self._guards.clock() > deadline:
                raise Aborted(f"waited {START_SECONDS:g} s for {name}")
            self._operator.show(NOT_READY, f"waiting for {name}")
            self._idle()

    def _load(self) -> None:
        """Guide the operator until the gripper holds the object."""
        guards, attended = self._guards, self._operator.attended
        if not guards.profile.gripper:
            return
        self._await(lambda: None if guards.hears(GRIPPER) else GRIPPER)
        if guards.gripper != HOLDING:
            guards.must_hold = False
            if guards.gripper not in (UNCALIBRATED, EMPTY) or not attended:
                self._pause()  # it may only be starting
            if guards.gripper in (UNCALIBRATED, EMPTY) and attended:
                commands = ("release", "calibrate", "grip") if guards.gripper == UNCALIBRATED else ("release", "grip")
                for command in commands:
                    self._work_gripper(command)
                self._pause()
            if guards.gripper != HOLDING:
                raise Aborted(f"the gripper's state is {guards.gripper}, not {HOLDING}; see diagnostics")
        guards.must_hold = True

    def _work_gripper(self, command: str) -> None:
        live = self._guards.profile.session and self._guards.hears(SESSION)
        self._operator.ask(_LIVE + _LOADING[command] if live else _LOADING[command], self._idle)
        self._operator.show(NOT_READY, f"the gripper is carrying out {command}")
        if failure := self._motion.controller.work_gripper(command, lambda: self._idle(heed_stop=True)):
            raise Aborted(f"the gripper could not {command}: {failure}")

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
            raise Aborted("the angles have not changed since the arm failed to follow; restart its driver, or jog it")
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
