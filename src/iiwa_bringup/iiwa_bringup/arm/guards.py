"""What is received from an arm, its driver and its gripper, and whether any of it is a reason to stop."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from iiwa_bringup.arm.profile import Profile
from iiwa_bringup.arm.touch_sensor import HELD_ON_FIXED, TouchSensor
from sake_gripper_driver.interface import HOLDING

COMMANDING_ACTIVE = 4  # the one FRI session state in which the arm follows commands
JOINT_IMPEDANCE = 2  # the one FRI control mode in which the arm may touch
CONTROL_MODES = {0: "stiff position control", 1: "Cartesian impedance control", 3: "no control"}  # the others
MAX_CONTACT_TORQUE = 6  # times the torque limit: the hardest contact from which the arm backs away by itself

# Seconds.
FROZEN_SECONDS = 0.1  # for which angles that should change may stay the same
GRIPPER_SILENCE = 1.0  # its line is slow, and a reply that is lost is asked for again
RECORDER_SILENCE = (1.0, 5.0)  # the range that `silence` is held to for the recorder, which loses nothing by a pause
MAX_CHECK_INTERVAL = 0.03  # a longer gap between two checks is this process's delay, not the others' silence

# The sources of messages, by the names that the operator is shown.
JOINTS = "joint_states"
TORQUE = "the external torque"
SESSION = "the FRI session's state"
GRIPPER = "the gripper"
RECORDER = "the recorder node"
CONTROLLER = "the trajectory controller"

FROZEN = f"{JOINTS} is frozen under fresh stamps"
INTERRUPTED = "interrupted by Ctrl-C or a signal"
RESTART = "if the FRI session has ended, start the application and the driver again"


def worst_joint(values: np.ndarray) -> str:
    """Return KUKA's name, A1 to A7, of the joint with the largest of `values` (7,)."""
    return f"A{values.argmax() + 1}"


def _silence_limits(profile: Profile, recorded: bool) -> dict[str, float]:
    """Return each source that is to be watched, and the seconds for which it may be silent."""
    silence = profile.limits.silence
    limits = {JOINTS: silence}
    if profile.torque:
        limits[TORQUE] = silence + profile.torque.period
    if profile.session:
        limits[SESSION] = silence + profile.session.period
    if profile.gripper:
        limits[GRIPPER] = max(silence, GRIPPER_SILENCE)
    if recorded:
        limits[RECORDER] = float(np.clip(silence, *RECORDER_SILENCE))
    return limits


class Guards:
    """The latest measurements of an arm, and the checks on them.

    `nodes` tells for each node that must live whether it does. `ending` tells whether a signal has come, and `failure`
    why the graph is ending, if a node has failed. If the arm is `recorded`, the recorder must keep up its heartbeat.
    A fault is kept until `stop_cause` has reported it, so one that lasts for a single message is not missed.
    """

    def __init__(
        self,
        profile: Profile,
        nodes: Callable[[], dict[str, bool]] = lambda: {},
        ending: Callable[[], bool] = lambda: False,
        clock: Callable[[], float] = time.monotonic,
        failure: Callable[[], str | None] = lambda: None,
        recorded: bool = False,
    ) -> None:
        self.profile = profile
        self.ending = ending
        self.clock = clock
        self._nodes = nodes
        self._failure = failure
        self.locate: Callable[[str], str] = lambda source: ""  # where a source is expected, to follow its name

        self.joints = np.full(7, np.nan)  # as last measured, rad
        self.stamp = -np.inf  # of that measurement, on the controller's clock
        self._changed_stamp = -np.inf  # of the last one that differed from the one before
        self.jitters = False  # whether the angles of the arm at rest were seen to differ from message to message
        self.suspect_frozen = False  # whether they have not changed since the arm failed to follow
        self.driver_was_lost = False  # whether it has been silent, frozen or out of session, since this was reset
        self._foreign_joints: list[str] = []  # the names in the last joint state of another device

        self.torques = np.zeros(7)  # external, as last measured, Nm
        self.bias: np.ndarray | None = None  # what they read with nothing touching, once the preflight has measured it
        self._contact_allowance = np.zeros(7)  # Nm that do not count, as the arm has yet to back away from a contact
        self.felt_contact = False  # whether the external torque has been over its limit since this was reset
        self.touched: tuple[str, str] | None = None  # the bodies that a simulator's contact sensor has reported
        self.touch_sensor: TouchSensor | None = None  # of an arm that works by touch; a touch then sets `touched` too

        self.gripper = ""  # its last state
        self.must_hold = False  # whether any state but HOLDING is a fault

        self._silence_limits = _silence_limits(profile, recorded)
        self._silences = dict.fromkeys(self._silence_limits, 0.0)  # seconds since each source's last message
        self._never_received = set(self._silence_limits)
        self._seen_alive: set[str] = set()
        self._joints_received_at = self._checked_at = clock()
        self._fault: str | None = None

    @property
    def now(self) -> float:
        """The controller's time in seconds, reckoned from the last stamp."""
        return self.stamp + self.clock() - self._joints_received_at

    @property
    def unchanged_seconds(self) -> float:
        """For how long the angles have stayed the same to the last bit, under fresh stamps."""
        return self.stamp - self._changed_stamp

    def receive_joints(self, stamp: float, names: Sequence[str], positions: Sequence[float]) -> None:
        """Take in a joint state. One that has none of the arm's joints is another device's."""
        if set(names).isdisjoint(self.profile.joints):
            self._foreign_joints = list(names)
            return
        joints = self._in_joint_order(JOINTS, names, positions)
        if joints is not None and stamp > self.stamp:
            if (joints != self.joints).any():
                self._changed_stamp = stamp
                self.suspect_frozen = False
            self.stamp = stamp
            self.joints = joints
            self._joints_received_at = self.clock()
            self._note_message(JOINTS)

    def receive_torques(self, names: Sequence[str] | None, values: Sequence[float]) -> None:
        """Take in the external torques in Nm. Without names, they are in the joints' order."""
        torques = self._in_joint_order(TORQUE, names or self.profile.joints, values)
        if torques is None:
            return
        self.torques = torques
        self._note_message(TORQUE)
        load = np.abs(self._guarded_load())
        self._contact_allowance = np.minimum(self._contact_allowance, load)  # it only ever shrinks
        limit = self.profile.limits.torque
        if (load - self._contact_allowance).max() > limit:
            self.felt_contact = True
            self._note_fault(
                f"the external torque on {worst_joint(load)} is {load.max():.1f} Nm, over the limit of {limit:g}"
            )

    def _guarded_load(self) -> np.ndarray:
        """Return the torques (7,) in Nm to which the torque limit applies. A touch is held to the force limit."""
        sensor = self.touch_sensor
        if self.bias is None:
            if sensor:
                sensor.forget()
            return np.zeros(7)
        if not sensor:
            return self.torques - self.bias
        unexplained = sensor.receive(self.stamp, self.joints, self.torques - self.bias)
        if excess := sensor.excess():
            self.felt_contact = True
            self._note_fault(excess)
        if sensor.is_triggered:
            self.touched = self.touched or HELD_ON_FIXED
        return unexplained

    def receive_contact(self, parts: tuple[str, str]) -> None:
        """Take in the names of two parts that a simulator's contact sensor has found to touch."""
        if self.touch_sensor and set(parts) == set(HELD_ON_FIXED):
            if not self.touch_sensor.receive_contact(self.stamp, self.joints):
                return
            parts = HELD_ON_FIXED
        is_only_a_touch = self.touch_sensor and self.touched == HELD_ON_FIXED  # which must not hide a collision
        if not self.touched or is_only_a_touch:
            self.touched = parts

    def receive_control_mode(self, mode: int | None) -> None:
        """Take in FRI's control mode, or None if the driver's message has none. Only work by touch depends on it."""
        if not self.touch_sensor or mode == JOINT_IMPEDANCE:
            return
        if mode is None:
            found = f"its message has no field {self.profile.touch.mode_field}"
        else:
            found = f"it reports {CONTROL_MODES.get(mode, f'the mode {mode}')}; start the session in that mode"
        self._note_fault(f"touch needs the driver to report joint impedance control, but {found}")

    def receive_heartbeat(self) -> None:
        """Take in the recorder's heartbeat."""
        self._note_message(RECORDER)

    def receive_session(self, state: int) -> None:
        """Take in the FRI session's state."""
        self._note_message(SESSION)
        if state != COMMANDING_ACTIVE:
            self.driver_was_lost = True
            self._note_fault(f"the FRI session is in state {state}, not commanding ({COMMANDING_ACTIVE})")

    def receive_gripper(self, state: str) -> None:
        """Take in the gripper's state."""
        self.gripper = state
        self._note_message(GRIPPER)
        if self.must_hold and state != HOLDING:
            self._note_fault(f"the grip is lost: the gripper's state is {state}")

    def begin_contact_allowance(self) -> None:
        """Let an arm that presses on something back away. The limit then counts from the least torque received since.

        That is never more than MAX_CONTACT_TORQUE times the limit.
        """
        self._contact_allowance = np.full(7, MAX_CONTACT_TORQUE * self.profile.limits.torque)
        if self.touch_sensor:
            self.touch_sensor.allow(MAX_CONTACT_TORQUE * self.touch_sensor.limit)

    @property
    def is_pressing(self) -> bool:
        """Whether the torque of the contact that is allowed for has stayed over half the limit, or a touch stands."""
        if self.touch_sensor and self.touch_sensor.is_pressing:
            return True
        return bool(self._contact_allowance.max() > self.profile.limits.torque / 2)

    def end_contact_allowance(self) -> None:
        """Count the torque limit from the bias again."""
        self._contact_allowance = np.zeros(7)
        if self.touch_sensor:
            self.touch_sensor.allow(0)

    def is_receiving(self, source: str) -> bool:
        """Tell whether a source of the profile has sent a message, and has not fallen silent since."""
        return source not in self._never_received and source not in self._silent_sources()

    def awaited(self) -> str | None:
        """Name something that is not there: not yet, or, like a driver that is being restarted, no longer."""
        nodes = self._nodes()
        self._seen_alive |= {name for name, alive in nodes.items() if alive}
        if JOINTS in self._never_received and self._foreign_joints:
            return f"{JOINTS} with {self.profile.joints[0]}; so far it names only {self._foreign_joints}"
        missing = [source for source in self._silence_limits if not self.is_receiving(source)]
        missing += [name for name, alive in nodes.items() if not alive]
        if not missing:
            return None
        first = missing[0]
        text = first + self.locate(first)
        return text if first in self._never_received else self._with_advice(first, text)

    def stop_cause(self) -> str | None:
        """Return a reason to stop, if there is one. Silence is counted here, so call this after every wait."""
        fault = self._fault
        self._fault = None
        now = self.clock()
        waited = min(now - self._checked_at, MAX_CHECK_INTERVAL)
        self._checked_at = now

        for name, alive in self._nodes().items():
            if not alive and name in self._seen_alive:
                return self._failure() or self._with_advice(name, f"{name} has died")
        if self.ending():
            return self._failure() or INTERRUPTED

        silent = self._silent_sources()
        for source in self._silence_limits.keys() - self._never_received:
            self._silences[source] += waited
        is_frozen = self.jitters and self.unchanged_seconds >= FROZEN_SECONDS
        self.driver_was_lost |= is_frozen or JOINTS in silent
        if fault:
            return fault
        if silent:
            source = silent[0]
            return self._with_advice(source, f"{source} has been silent for {self._silence_limits[source]:g} s")
        if is_frozen:
            return self._with_advice(JOINTS, FROZEN)
        return None

    def _note_message(self, source: str) -> None:
        self._silences[source] = 0.0
        self._never_received.discard(source)

    def _note_fault(self, fault: str) -> None:
        """Keep a fault for `stop_cause`, unless an earlier one is waiting."""
        if self._fault is None:
            self._fault = fault

    def _in_joint_order(self, source: str, names: Sequence[str], values: Sequence[float]) -> np.ndarray | None:
        """Return the arm's values (7,). If one is missing or not finite, note that as a fault and return None."""
        by_name = dict(zip(names, values, strict=False))
        ordered = np.array([by_name.get(name, np.nan) for name in self.profile.joints])
        finite = np.isfinite(ordered)
        if finite.all():
            return ordered
        self._note_message(source)
        self._note_fault(f"{source} has no value for {self.profile.joints[finite.argmin()]}; it names {list(names)}")
        return None

    def _silent_sources(self) -> list[str]:
        return [source for source, limit in self._silence_limits.items() if self._silences[source] > limit]

    def _with_advice(self, source: str, text: str) -> str:
        """Add what to do if the text is about a driver, which falls silent or freezes when its session ends."""
        if self.profile.session and source in (JOINTS, TORQUE, SESSION, CONTROLLER):
            return f"{text}; {RESTART}"
        return text
