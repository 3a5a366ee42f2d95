"""What is heard from an arm, its driver and its gripper, and whether any of it is a reason to stop."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from iiwa_bringup.profile import Profile
from sake_gripper_driver.states import HOLDING

COMMANDING_ACTIVE = 4  # the one FRI session state in which the arm follows commands
FROZEN_SECONDS = 0.1
GRIPPER_SILENCE = 1.0  # its line is slow, and a reply that is lost is asked for again
LONGEST_LOOK = 0.03  # time for which this process was held up is no silence of others
JOINTS, TORQUE, SESSION, GRIPPER = "joint_states", "the external torque", "the FRI session's state", "the gripper"
FROZEN = f"{JOINTS} is frozen under fresh stamps"


class Guards:
    """`nodes` tells for each node that must live whether it does. `ending` tells whether a signal has come.

    A fault is kept until `trouble` has reported it, so one that lasts for a single message is not missed.
    """

    def __init__(
        self,
        profile: Profile,
        nodes: Callable[[], dict[str, bool]] = dict,
        ending: Callable[[], bool] = bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.profile, self.ending, self.clock, self._nodes = profile, ending, clock, nodes
        self.stamp = self._changed = -np.inf  # on the controller's clock
        self.joints, self.torques = np.full(7, np.nan), np.zeros(7)
        self.touched: tuple[str, str] | None = None
        self.gripper, self.must_hold = "", False
        self.bias: np.ndarray | None = None
        self.jitters = False  # whether the angles of the arm at rest were seen to differ from message to message
        self.doubted = False  # whether they have not changed since the arm failed to follow
        sources = {JOINTS: True, TORQUE: profile.torque, SESSION: profile.session, GRIPPER: profile.gripper}
        self._silences = {name: 0.0 for name, source in sources.items() if source}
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
        self._heard(TORQUE, fault if excess.max() > limit else None)

    def hear_session(self, state: int) -> None:
        """Take in the FRI session's state."""
        fault = f"the FRI session is in state {state}, not commanding ({COMMANDING_ACTIVE})"
        self._heard(SESSION, fault if state != COMMANDING_ACTIVE else None)

    def hear_gripper(self, state: str) -> None:
        """Take in the gripper's state."""
        self.gripper = state
        fault = f"the grip is lost: the gripper's state is {state}"
        self._heard(GRIPPER, fault if self.must_hold and state != HOLDING else None)

    def awaited(self) -> str | None:
        """Name something that has not been there yet."""
        self._seen |= {name for name, alive in self._nodes().items() if alive}
        if JOINTS in self._unheard and self._foreign:
            return f"{JOINTS} with {self.profile.joints[0]}; so far it names only {self._foreign}"
        return next(
            iter([*sorted(self._unheard, reverse=True), *(n for n in self._nodes() if n not in self._seen)]), None
        )

    def trouble(self) -> str | None:
        """Return a reason to stop, if there is one."""
        now, fault, self._fault = self.clock(), self._fault, None
        waited, self._looked = min(now - self._looked, LONGEST_LOOK), now
        for name, alive in self._nodes().items():
            if not alive and name in self._seen:
                return f"{name} has died"
        if self.ending():
            return "interrupted by Ctrl-C or a signal"
        for source in self._silences.keys() - self._unheard:
            limit = max(self.profile.limits.silence, GRIPPER_SILENCE * (source == GRIPPER))
            if self._silences[source] > limit:
                fault = fault or f"{source} has been silent for {limit:g} s"
            self._silences[source] += waited
        return fault or (FROZEN if self.jitters and self.unchanged >= FROZEN_SECONDS else None)
