"""Sensing a touch of the held object from the external joint torques.

A force f at a point with the Jacobian J gives the torques J^T f. The force is fitted by least squares at each of some
points of the held object, and the best fit stands. Forces are in newtons, torques in Nm, and joints are (7,) radians.
"""

import collections
from typing import NamedTuple

import numpy as np

from iiwa_bringup.arm.profile import Compliance
from iiwa_bringup.arm.reach import Reach
from rade_sim.scene.parts import FIXED_OBJECT, HELD_OBJECT

HELD_ON_FIXED = (HELD_OBJECT, FIXED_OBJECT)
SHORTEST_LEVER = 0.1  # metres; with less in some direction, the torques' errors would hide a force
BEYOND_REACH = 0.01  # metres further than a touch is possible, up to which the sensor is on
REFIT_DELTA = 0.005  # radians that a joint moves before the levers are computed again
AVERAGED = 5  # readings that make a touch's torques, or the zero
RELEASE_SECONDS = 0.3  # that a move has for leaving a contact which a simulator's sensor reports at its start
MISFIT, MISFIT_SHARE = 0.5, 0.1  # Nm, and a share of the torques, that errors of bias and of the points may leave
GRIPPER_LEAD = 0.03  # Nm by which a force on the gripper must fit better to be taken for one


class Touch(NamedTuple):
    """The strongest reading of a touch."""

    force: float
    joints: np.ndarray  # at which it stood
    torques: np.ndarray | None  # (7,) less their bias; None if a simulator's contact sensor told of it


class _Fit:
    """Least squares for a force at any one of some points, whose Jacobians are `levers` (k, 3, 7)."""

    def __init__(self, levers: np.ndarray) -> None:
        self._transposed = levers.transpose(0, 2, 1)
        self._inverses = np.linalg.solve(levers @ self._transposed + 1e-6 * np.eye(3), levers)

    def __call__(self, torques: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the size of the force that fits best, and the torques (7,) that it leaves unexplained."""
        forces = self._inverses @ torques
        residuals = torques - (self._transposed @ forces[..., None])[..., 0]
        best = np.square(residuals).sum(axis=1).argmin()
        return float(np.linalg.norm(forces[best])), residuals[best]


class TouchSensor:
    """The force on the held object, where that may touch. Elsewhere it is taken to be none, and explains nothing."""

    def __init__(self, reach: Reach, compliance: Compliance, limit: float) -> None:
        self.reach = reach
        self.compliance = compliance
        self.limit = limit
        self.force = 0.0  # at the last reading
        self.touch: Touch | None = None  # since `listen`
        self.quiet_until = -np.inf  # the last stamp at which the force had not begun to rise
        self._listening = False
        self._least = 0.0  # the force's least since `listen`
        self._allowance = 0.0
        self._zero = np.zeros(7)  # by how much the bias has changed since the preflight
        self._loads: collections.deque[np.ndarray] = collections.deque(maxlen=AVERAGED)
        self._poses: collections.deque[tuple[float, np.ndarray]] = collections.deque()  # as far back as the filter lags
        self._fit: _Fit | None = None
        self._fitted_at = np.full(7, np.nan)
        self._contact_stamp = self._release_by = -np.inf

    @property
    def trigger(self) -> float:
        """The force that counts as a touch. An object that hangs in contact has to press harder than it has."""
        return max(self.compliance.threshold, min(self._least, self.force) + self.compliance.threshold / 2)

    @property
    def is_triggered(self) -> bool:
        """Whether the present move has to stop for a touch."""
        return self._listening and self.touch is not None

    @property
    def is_pressing(self) -> bool:
        """Whether the force is more than the torques' errors could make it."""
        return self.force > self.compliance.threshold / 2

    def centre_on(self, stated: np.ndarray) -> None:
        """Take the offset `stated` (6,) for the centre of the doubt."""
        self.reach.centre_on(stated)
        self._fitted_at = np.full(7, np.nan)

    def tare(self) -> None:
        """Take the last readings for the bias, which varies with the pose, unless the resting arm may be touching."""
        if self._fit is None and len(self._loads) == AVERAGED:
            self._zero = np.mean(self._loads, axis=0)

    def forget(self) -> None:
        """Drop the readings and the zero, as the torques have no bias for now."""
        self.force, self._zero = 0.0, np.zeros(7)
        self._loads.clear()

    def listen(self, stamp: float) -> None:
        """Forget the last touch, and sense the next from the time `stamp` on."""
        self._listening, self.touch, self._least, self.quiet_until = True, None, np.inf, stamp
        if stamp - self._contact_stamp < RELEASE_SECONDS:
            self._release_by = stamp + RELEASE_SECONDS

    def stop_listening(self) -> None:
        """Sense no touch, as at rest and in a retreat. The force limit still holds."""
        self._listening = False

    def allow(self, force: float) -> None:
        """Let an arm that presses with up to `force` back away, as long as the force does not rise again."""
        self._allowance = force

    def receive(self, stamp: float, joints: np.ndarray, load: np.ndarray) -> np.ndarray:
        """Take in the torques (7,), less the preflight's bias. Return what no force on the held object explains."""
        self._loads.append(load)
        self._poses.append((stamp, joints))
        while self._poses[0][0] < stamp - self.compliance.torque_filter:
            self._poses.popleft()
        if not np.abs(joints - self._fitted_at).max() <= REFIT_DELTA:  # written so that NaN calls for a fit too
            is_near = self.reach.room(joints[None])[0] < BEYOND_REACH
            self._fit = _Fit(self.reach.levers(joints[None], self.reach.held_points)[0]) if is_near else None
            self._fitted_at = joints
        self.force, unexplained = self._fit(load - self._zero) if self._fit else (0.0, load)
        self._allowance = min(self._allowance, self.force)
        if self._listening:
            self._follow_touch(stamp)
        return unexplained

    def _follow_touch(self, stamp: float) -> None:
        """Note when the force begins to rise, and once it has passed the trigger, its strongest reading."""
        self._least = min(self._least, self.force)
        if self.touch is None and self.force <= max(self._least, self.compliance.threshold / 2):
            self.quiet_until = stamp
        if self.force > (self.touch.force if self.touch else self.trigger):
            self.touch = Touch(self.force, self._poses[0][1], np.mean(self._loads, axis=0) - self._zero)

    def receive_contact(self, stamp: float, joints: np.ndarray) -> bool:
        """Take in a simulator's report that the two objects touch, and tell whether the move has to stop for it."""
        self._contact_stamp = stamp
        if self._listening and self.touch is None and stamp > self._release_by:
            self.touch, self.quiet_until = Touch(0.0, joints, None), stamp
        return self.is_triggered

    def excess(self) -> str | None:
        """Return that the force is over its limit, if it is."""
        if self.force > max(self.limit, self._allowance + self.compliance.threshold / 2):
            return f"the force on the held object is {self.force:.1f} N, over the limit of {self.limit:g}"
        return None

    def objection(self, touch: Touch, direction: np.ndarray) -> str | None:
        """Return why a touch is not one of the held object, in a move along the joints' `direction` (7,)."""
        if touch.torques is None:
            return None
        reach, joints = self.reach, touch.joints[None]
        misfit = np.linalg.norm(_Fit(reach.levers(joints, reach.held_points)[0])(touch.torques)[1])
        if misfit > MISFIT + MISFIT_SHARE * np.linalg.norm(touch.torques):
            return "something has touched the arm: no force on the held object explains the external torques"
        if reach.reaches_robot(joints)[0]:
            on_gripper = _Fit(reach.levers(joints, reach.gripper_points)[0])
            if np.linalg.norm(on_gripper(touch.torques)[1]) + GRIPPER_LEAD < misfit:
                return "something has touched the gripper, as the external torques show"
        if touch.torques @ direction > 0:
            return "a force pushes the held object onwards, as no fixed object can; check the tool's load data"
        return None
