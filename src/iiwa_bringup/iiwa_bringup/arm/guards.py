"""What is heard from an arm, its driver and its gripper, and whether any of it is a reason to stop."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from iiwa_bringup.arm.profile import Profile
from sake_gripper_driver.states import HOLDING

COMMANDING_ACTIVE = 4  # the one FRI session state in which the arm follows commands
FROZEN_SECONDS = 0.1
GRIPPER_SILENCE = 1.0  # its line is slow, and a reply that is lost is asked for again
RECORDER_SILENCE = (1.0, 5.0)  # the range that `silence` is held to for the recorder, which loses nothing by a pause
MOST_PRESSING = 6  # times the torque limit: the hardest contact from which the arm backs away by itself
LONGEST_LOOK = 0.03  # time for which this process was held up is no silence of others
JOINTS, TORQUE, SESSION, GRIPPER = "joint_states", "the external torque", "the FRI session's state", "the gripper"
RECORDER, CONTROLLER = "the recorder node", "the trajectory controller"
FROZEN = f"{JOINTS} is frozen under fresh stamps"
INTERRUPTED = "interrupted by Ctrl-C or a signal"
RESTART = "if the FRI session has ended, start the application and the driver again"


class Guards:
    """`nodes` tells for each node that must live whether it does. `ending` tells whether a signal has come.

    `failure` tells why the graph is ending, if a node has failed.
    A fault is kept until `trouble` has reported it, so one that lasts for a single message is not missed.
    """

    def __init__(
        self,
        profile: Profile,
        nodes: Callable[[], dict[str, bool]] = dict,
        ending: Callable[[], bool] = lambda: False,
        clock: Callable[[], float] = time.monotonic,
        failure: Callable[[], str | None] = lambda: None,
        recorded: bool = False,
    ) -> None:
        self.profile, self.ending, self.clock, self._nodes = profile, ending, clock, nodes
        self.stamp = self._changed = -np.inf  # on the controller's clock
        self.joints, self.torques = np.full(7, np.nan), np.zeros(7)
        self._failure = failure
        self.locate: Callable[[str], str] = lambda source: ""  # where a source is expected, to follow its name
        self.touched: tuple[str, str] | None = None  # what a simulator's contact sensor has reported
        self.felt_contact = False  # whether the external torque has been over its limit since this was reset
        self._pressing = np.zeros(7)  # torque (Nm) that does not count, as the arm has yet to back away from it
        self.gripper, self.must_hold = "", False
        self.bias: np.ndarray | None = None
        self.jitters = False  # whether the angles of the arm at rest were seen to differ from message to message
        self.doubted = False  # whether they have not changed since the arm failed to follow
        sources = {JOINTS: True, TORQUE: profile.torque, SESSION: profile.session, GRIPPER: profile.gripper}
        self._silences = {name: 0.0 for name, source in (sources | {RECORDER: recorded}).items() if source}
        silence = profile.limits.silence
        self._patience = dict.fromkeys(sources, silence)
        self._patience |= {GRIPPER: max(silence, GRIPPER_SILENCE), RECORDER: float(np.clip(silence, *RECORDER_SILENCE))}
        for name, source in ((TORQUE, profile.torque), (SESSION, profile.session)):
            if source:
                self._patience[name] += source.period
        self._unheard, self._seen = set(self._silences), set[str]()
        self._arrived = self._looked = clock()
        self._fault: str | None = None
        self._foreign: list[str] = []

    @property
    def now(self) -> float:
        """The controller's time, reckoned from the last stamp."""
        return self.stamp + self.clock() - self._arrived

    @property
    def unchanged(self) -> float:
        """For how many seconds the angles have stayed the same to the last bit, under fresh stamps."""
        return self.stamp - self._changed

    def _heard(self, source: str, fault: str | None = None) -> None:
        self._silences[source], self._fault = 0.0, self._fault or fault
        self._unheard.discard(source)

    def _by_name(self, source: str, names: Sequence[str], values: Sequence[float]) -> np.ndarray | None:
        named = dict(zip(names, values, strict=False))
        ordered = np.array([named.get(name, np.nan) for name in self.profile.joints])
        if np.isfinite(ordered).all():
            return ordered
        missing = self.profile.joints[np.isfinite(ordered).argmin()]
        self._heard(source, f"{source} has no value for {missing}; it names {list(names)}")
        return None

    def hear_joints(self, stamp: float, names: Sequence[str], positions: Sequence[float]) -> None:
        """Take in a joint state. One that has none of the arm's joints is another device's."""
        if set(names).isdisjoint(self.profile.joints):
            self._foreign = list(names)
        elif (joints := self._by_name(JOINTS, names, positions)) is not None and stamp > self.stamp:
            if (joints != self.joints).any():
                self._changed, self.doubted = stamp, False
            self.stamp, self.joints, self._arrived = stamp, joints, self.clock()
            self._heard(JOINTS)

    def hear_torques(self, names: Sequence[str] | None, values: Sequence[float]) -> None:
        """Take in the external torques. Without names, they are in the joints' order."""
        if (torques := self._by_name(TORQUE, names or self.profile.joints, values)) is None:
            return
        self.torques, limit = torques, self.profile.limits.torque
        excess = np.abs(torques - self.bias) if self.bias is not None else np.zeros(7)
        fault = f"the external torque on A{excess.argmax() + 1} is {excess.max():.1f} Nm, over the limit of {limit:g}"
        self._pressing = np.minimum(self._pressing, excess)
        over = bool((excess - self._pressing).max() > limit)
        self.felt_contact |= over
        self._heard(TORQUE, fault if over else None)

    def allow_present_torque(self, allowed: bool) -> None:
        """Let an arm that presses on something back away. The limit then counts from the least torque heard since.

        That is never more than MOST_PRESSING times the limit.
        """
        self._pressing = np.full(7, MOST_PRESSING * self.profile.limits.torque if allowed else 0.0)

    def hear_recorder(self) -> None:
        """Take in the recorder's heartbeat."""
        self._heard(RECORDER)

    def hear_session(self, state: int) -> None:
        """Take in the FRI session's state."""
        fault = f"the FRI session is in state {state}, not commanding ({COMMANDING_ACTIVE})"
        self._heard(SESSION, fault if state != COMMANDING_ACTIVE else None)

    def hear_gripper(self, state: str) -> None:
        """Take in the gripper's state."""
        self.gripper = state
        fault = f"the grip is lost: the gripper's state is {state}"
        self._heard(GRIPPER, fault if self.must_hold and state != HOLDING else None)

    def _silent(self) -> list[str]:
        return [source for source, seconds in self._silences.items() if seconds > self._patience[source]]

    def hears(self, source: str) -> bool:
        """Tell whether a source of the profile has been heard, and has not fallen silent since."""
        return source not in self._unheard and source not in self._silent()

    def awaited(self) -> str | None:
        """Name something that is not there: not yet, or, like a driver that is being restarted, no longer."""
        nodes = self._nodes()
        self._seen |= {name for name, alive in nodes.items() if alive}
        if JOINTS in self._unheard and self._foreign:
            return f"{JOINTS} with {self.profile.joints[0]}; so far it names only {self._foreign}"
        missing = [source for source in self._silences if not self.hears(source)]
        missing += [name for name, alive in nodes.items() if not alive]
        if not missing:
            return None
        name = missing[0] + self.locate(missing[0])
        return name if missing[0] in self._unheard else self._with_advice(missing[0], name)

    def _with_advice(self, source: str, text: str) -> str:
        """Add what to do if the text is about a driver, which falls silent or freezes when its session ends."""
        of_driver = self.profile.session and source in (JOINTS, TORQUE, SESSION, CONTROLLER)
        return f"{text}; {RESTART}" if of_driver else text

    def trouble(self) -> str | None:
        """Return a reason to stop, if there is one."""
        now, fault, self._fault = self.clock(), self._fault, None
        waited, self._looked = min(now - self._looked, LONGEST_LOOK), now
        for name, alive in self._nodes().items():
            if not alive and name in self._seen:
                return self._failure() or self._with_advice(name, f"{name} has died")
        if self.ending():
            return self._failure() or INTERRUPTED
        for source in self._silent():
            fault = fault or self._with_advice(source, f"{source} has been silent for {self._patience[source]:g} s")
        for source in self._silences.keys() - self._unheard:
            self._silences[source] += waited
        if not fault and self.jitters and self.unchanged >= FROZEN_SECONDS:
            return self._with_advice(JOINTS, FROZEN)
        return fault
