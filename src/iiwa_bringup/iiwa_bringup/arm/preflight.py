"""What must hold before an arm moves, at first and after every stop. It moves nothing, and ends with a confirmation."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from arl_common.errors import Aborted
from arl_common.process import START_SECONDS
from arl_policy.runs.storage import read_json, reading, write_json
from iiwa_bringup.arm.guards import FROZEN_SECONDS, GRIPPER, SESSION, worst_joint
from iiwa_bringup.arm.motion import ARRIVED, Interrupted, Motion
from iiwa_bringup.arm.operator import NOT_READY
from rade_sim.planning.free_space import PlanningError
from sake_gripper_driver.interface import EMPTY, HOLDING, UNCALIBRATED

STILL_SECONDS = 0.5  # for which the arm is watched at rest
MAX_BIAS = 3  # times the torque limit
_NO_JITTER = (
    "the angles at rest are the same to the last bit, so they are frozen or are echoed commands;"
    " set open_loop to false in the driver's system configuration"
)
# The gripper's states from which an object can be loaded, and the commands that do it.
_LOADING_COMMANDS = {UNCALIBRATED: ("release", "calibrate", "grip"), EMPTY: ("release", "grip")}
_LOADING_QUESTIONS = {
    "release": "take hold of anything in the fingers, then confirm to open them",
    "calibrate": "keep the fingers empty, then confirm to calibrate them; they will close and open",
    "grip": "hold the object between the fingers as the scene has it, then confirm to close them",
}
_LIVE = "the drives may be live, so end the FRI session before your hands go near; "

# Takes the arm's joints (7,). Returns a path (n, 7) from there, and the words that follow "confirm to".
Plan = Callable[[np.ndarray], tuple[np.ndarray, str]]


class Preflight:
    """The checks, the loading of the object, and the question.

    The torques' bias is kept in `bias_file`, so that a relaunch does not take a contact for the bias.
    """

    def __init__(self, motion: Motion, bias_file: Path | None = None) -> None:
        self._motion = motion
        self._guards = motion.guards
        self._operator = motion.operator
        self._bias: np.ndarray | None = None  # (7,) Nm, from the first confirmation on
        self._bias_file = bias_file
        if bias_file and bias_file.exists():
            with reading(bias_file):
                self._bias = np.array(read_json(bias_file)["bias"], float)

    def run(self, plan: Plan, at_contact: Callable[[], bool]) -> np.ndarray:
        """Try until all is well, and return the confirmed path (n, 7).

        Only a signal, an interruption, or any fault of an unattended arm, raises `Aborted`.
        While the arm rests `at_contact`, the torque of that contact is no fault.
        """
        operator = self._operator
        while True:
            try:
                return self._attempt(plan, at_contact)
            except Interrupted:
                raise
            except (Aborted, PlanningError) as refusal:
                if self._guards.ending() or not operator.attended:
                    raise Aborted(str(refusal)) from None
                if isinstance(refusal, PlanningError):
                    operator.show(NOT_READY, f"{refusal}; jog the arm clear, or launch with other starts or margins")
                    self._await_change()
                else:
                    operator.show(NOT_READY, str(refusal))
                self._pause()  # so that the refusal can be read

    def _attempt(self, plan: Plan, at_contact: Callable[[], bool]) -> np.ndarray:
        """Go through the checks once, and ask. Raise `Aborted` or `PlanningError` at the first that fails."""
        guards, motion = self._guards, self._motion
        self._load_object()  # first, so that the driver need not run while hands are at the fingers
        self._await(guards.awaited)
        guards.bias = self._bias  # one that was measured but never confirmed is measured again
        if not at_contact():
            guards.end_contact_allowance()
        motion.set_out_from(self._check_at_rest())

        self._operator.show(NOT_READY, "planning")
        path, proposal = plan(motion.commanded)
        self._operator.ask(f"confirm to {proposal}", motion.watch_at_rest)
        self._keep_bias()
        return path

    def measure_bias_again(self) -> None:
        """Measure and keep the torques' bias, now that the arm rests clear of everything."""
        self._guards.bias = None
        self._check_at_rest()
        self._keep_bias()

    def _keep_bias(self) -> None:
        """Hold to the bias that was measured before the first move. After a stop, the arm may be pressing."""
        bias = self._guards.bias
        if bias is not self._bias and bias is not None and self._bias_file and self._guards.profile.torque:
            write_json(self._bias_file, {"bias": bias.tolist()})
        self._bias = bias

    def _await_change(self) -> None:
        """Wait until the arm is moved or a guard trips, as the same joints would get the same answer."""
        with contextlib.suppress(Aborted):
            while True:
                self._motion.watch_at_rest()

    def _idle(self, heed_stop: bool = False) -> None:
        """Take messages, but heed only a signal and perhaps the operator: someone may be handling the arm."""
        self._motion.controller.spin()
        cause = self._guards.stop_cause()
        stop = self._operator.take_stop()
        if self._guards.ending():
            raise Aborted(cause)
        if stop and heed_stop:
            raise Aborted(stop)

    def _pause(self) -> None:
        """Let STILL_SECONDS pass."""
        until = self._guards.clock() + STILL_SECONDS
        while self._guards.clock() < until:
            self._idle()

    def _await(self, awaited: Callable[[], str | None]) -> None:
        """Wait until `awaited` names nothing. Only an unattended arm gives up."""
        deadline = self._guards.clock() + START_SECONDS
        while name := awaited():
            if not self._operator.attended and self._guards.clock() > deadline:
                raise Aborted(f"waited {START_SECONDS:g} s for {name}")
            self._operator.show(NOT_READY, f"waiting for {name}")
            self._motion.heed_interruption()
            self._idle()

    def _load_object(self) -> None:
        """Guide the operator until the gripper holds the object."""
        guards, attended = self._guards, self._operator.attended
        if not guards.profile.gripper:
            return
        self._await(lambda: None if guards.is_receiving(GRIPPER) else GRIPPER)
        if guards.gripper != HOLDING:
            guards.must_hold = False
            if not (attended and guards.gripper in _LOADING_COMMANDS):
                self._pause()  # it may only be starting
            if attended and guards.gripper in _LOADING_COMMANDS:
                for command in _LOADING_COMMANDS[guards.gripper]:
                    self._work_gripper(command)
                self._pause()  # for its new state to arrive
            if guards.gripper != HOLDING:
                raise Aborted(f"the gripper's state is {guards.gripper}, not {HOLDING}; see diagnostics")
        guards.must_hold = True

    def _work_gripper(self, command: str) -> None:
        """Have the operator confirm one of the gripper's commands, and carry it out."""
        question = _LOADING_QUESTIONS[command]
        if self._guards.profile.session and self._guards.is_receiving(SESSION):
            question = _LIVE + question
        self._operator.ask(question, self._idle)
        self._operator.show(NOT_READY, f"the gripper is carrying out {command}")
        if failure := self._motion.controller.work_gripper(command, lambda: self._idle(heed_stop=True)):
            raise Aborted(f"the gripper could not {command}: {failure}")

    def _check_at_rest(self) -> np.ndarray:
        """Watch the arm for a moment. Learn how its sensors behave at rest, and return its measured joints (7,)."""
        guards, limits = self._guards, self._guards.profile.limits
        guards.stop_cause()  # drops an old fault; what is still wrong will be received again
        self._motion.watch()
        until = guards.stamp + STILL_SECONDS
        joints_by_stamp, torques_by_stamp = {}, {}
        jitters = True
        while guards.stamp < until:
            self._motion.watch()
            joints_by_stamp[guards.stamp] = guards.joints
            torques_by_stamp[guards.stamp] = guards.torques
            if guards.unchanged_seconds >= FROZEN_SECONDS / 2:
                jitters = False
        joints = np.array(list(joints_by_stamp.values()))

        if np.ptp(joints, axis=0).max() > ARRIVED:
            raise Aborted("the arm is not at rest")
        if guards.suspect_frozen:
            raise Aborted("the angles have not changed since the arm failed to follow; restart its driver, or jog it")
        if limits.jitter and not jitters:
            raise Aborted(_NO_JITTER)
        guards.jitters = limits.jitter
        if guards.bias is None:
            bias = np.mean(list(torques_by_stamp.values()), axis=0)
            if np.abs(bias).max() > MAX_BIAS * limits.torque:
                name = worst_joint(np.abs(bias))
                raise Aborted(f"the external torque on {name} is too large to be a bias; check the tool's load data")
            guards.bias = bias
        return joints[-1]
