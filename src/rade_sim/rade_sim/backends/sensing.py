"""How the kinematic simulator senses a touch: late, and through noise, as an arm does by its joint torques.

The arm is stiff and the parts are springy. It goes along its line at an even speed, and the force grows with the
overlap. The force is filtered, has noise added, and is compared with a threshold. The arm then goes on for a delay.
"""

from typing import NamedTuple

import numpy as np

from rade_sim.collision.contact import held_travel, nearest_contact, point_jacobian, pressing, unit
from rade_sim.collision.geometry import TOUCH, Geometry

CYCLE = 0.01  # seconds between two readings
_SPACING = 0.0005  # metres of travel between the gaps that are measured; those in between are interpolated
_SETTLING = 3  # time constants of the filter, for which the arm waits at the end of its line


class Sensing(NamedTuple):
    """The model's values, in newtons, metres and seconds."""

    speed: float = 0.005  # of the held object's fastest point
    stiffness: float = 5000.0  # of the parts
    friction: float = 0.3  # the coefficient between them
    filter_time: float = 0.1  # the time constant of the driver's filter on the torques
    threshold: float = 4.0
    force_noise: float = 0.3  # the standard deviation of each reading
    torque_noise: float = 0.15  # the same in Nm, of each torque that is reported, with what is left of its bias
    delay: float = 0.11  # from a reading above the threshold to rest, as if at full speed


class Touch(NamedTuple):
    """A touch that was sensed."""

    felt: np.ndarray  # (7,) the joints at the strongest force
    rest: np.ndarray  # (7,) those at which the arm came to rest
    torques: np.ndarray  # (7,) the external ones at `felt`, in Nm


class TouchSensor:
    """Senses the touches of one world, whose objects are at the transforms `placed` and `grasp` (1, 3, 4)."""

    def __init__(
        self, geometry: Geometry, placed: np.ndarray, grasp: np.ndarray, sensing: Sensing, rng: np.random.Generator
    ) -> None:
        self._geometry, self._placed, self._grasp = geometry, placed, grasp
        self._sensing, self._rng = sensing, rng
        self._normal = np.array([0.0, 0.0, 1.0])  # of the last contact, in which a move may begin

    def __call__(self, start: np.ndarray, target: np.ndarray) -> Touch | None:
        """Return the touch that ends the move from `start` to `target` (7,). A light graze is not sensed."""
        from scipy.signal import lfilter  # slow to import, and only touch needs it

        geometry, sensing = self._geometry, self._sensing
        length = max(held_travel(geometry, start, target), _SPACING)
        measured = np.linspace(0, 1, int(length / _SPACING) + 2)
        joints = start + measured[:, None] * (target - start)
        contact = pressing(geometry, joints, self._placed, self._grasp, self._last_normals(joints))

        seconds = length / sensing.speed
        shares = np.minimum(np.arange(0, seconds + _SETTLING * sensing.filter_time + CYCLE, CYCLE) / seconds, 1)
        forces = sensing.stiffness * np.maximum(-np.interp(shares, measured, contact.gaps), 0)
        weight = CYCLE / (CYCLE + sensing.filter_time)
        readings = lfilter([weight], [1, weight - 1], forces - forces[0]) + forces[0]
        above = np.flatnonzero(readings + self._rng.normal(0, sensing.force_noise, len(shares)) > sensing.threshold)
        if not len(above):
            self._normal = contact.normals[-1]
            return None

        last = min(above[0] + round(sensing.delay / CYCLE), len(shares) - 1)
        strongest = forces[: last + 1].argmax()
        felt, rest = start + shares[[strongest, last], None] * (target - start)
        row = np.abs(measured - shares[strongest]).argmin()
        self._normal = contact.normals[row]
        jacobian = point_jacobian(geometry, felt, contact.points[row])[:3]
        velocity = unit(jacobian @ (target - start))
        sliding = velocity - (velocity @ self._normal) * self._normal
        direction = self._normal - sensing.friction * unit(sliding)
        torques = forces[strongest] * direction @ jacobian + self._rng.normal(0, sensing.torque_noise, 7)
        return Touch(felt, rest, torques)

    def _last_normals(self, joints: np.ndarray) -> np.ndarray:
        """Return for each of `joints` (n, 7), which follow each other, the normal where the objects were last apart."""
        if not self._geometry.meshed_objects:
            return self._normal
        found = nearest_contact(self._geometry, joints, self._placed, self._grasp)
        last_apart = np.maximum.accumulate(np.where(found.gaps >= TOUCH / 10, np.arange(1, len(joints) + 1), 0))
        return np.vstack([self._normal, found.normals])[last_apart]
