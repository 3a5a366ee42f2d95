"""The back end for arms behind a trajectory controller, which cannot jump: mock hardware, Gazebo, a real arm."""

import itertools
from typing import NamedTuple, Protocol

import numpy as np

from rade_sim.arms import JOINT_NAMES
from rade_sim.geometry import CLEAR, Geometry
from rade_sim.messages import MoveResults, Moves
from rade_sim.planning import Planner, checked_path
from rade_sim.scene import Scene
from rade_sim.trajectory import Trajectory

# Seconds on the controller's clock.
LEAD = 0.05  # allowed for a message to reach the controller
AHEAD = 0.2  # how much of the move a piece holds before its braking tail
KNOT = 0.02  # between a piece's points
SETTLING = 5.0  # how long the arm may take to arrive once its trajectory has ended

# Radians.
ARRIVED = 0.0005
DISPLACED = 0.002  # from where a move should begin
STRAYED = 0.02  # from the line, on which the arm may lag by any amount


class Reading(NamedTuple):
    """The measured joints, when they were measured, and which parts have touched since the reading before."""

    time: float
    joints: np.ndarray
    touched: tuple[str, str] | None = None


class Piece(NamedTuple):
    """A trajectory that replaces the one before and ends at rest. Its `times` count from `begin`."""

    begin: float
    times: np.ndarray
    positions: np.ndarray
    velocities: np.ndarray


class Controller(Protocol):
    """A joint trajectory controller, and the state of its arm."""

    def read(self) -> Reading:
        """Wait for the next reading."""

    def send(self, piece: Piece) -> None:
        """Have the arm follow `piece`."""


def _from_line(point: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    along = end - start
    return point - start - np.clip((point - start) @ along / (along @ along), 0, 1) * along


class Arm:
    """Carries out `Moves` in one world. It sweeps every line itself, and sends none that is not clear."""

    def __init__(self, scene: Scene, controller: Controller, planner: Planner, speed: float) -> None:
        self._scene, self._controller, self._planner, self._speed = scene, controller, planner, speed
        self._geometry = Geometry(scene)
        self._reading = controller.read()
        self._trail = [self._reading.joints]  # the poses that it was sent to since the last start
        self._touched: tuple[str, str] | None = None
        self._paths: dict[tuple[bytes, bytes], np.ndarray] = {}

    def __call__(self, moves: Moves) -> MoveResults:
        """Make a move, or go to where a turn begins. Return when the measured joints are there, or at a contact."""
        [target], before = moves.targets, self._trail[-1]
        if not len(moves.offsets):
            self._trail.append(self._go(before, target))
        elif np.abs(target - before).max() > 2 * ARRIVED:  # else it is the hand-over, or the same start again
            self._travel(target)
            before = target
        joints = self._reading.joints[None]
        contact = self._geometry.pair_named(*self._touched) if self._touched else CLEAR
        return MoveResults(joints, np.array([contact]), self._geometry.sweep(before[None], joints).clearances)

    def _travel(self, start: np.ndarray) -> None:
        """Retrace the episode, then take a planned path if `start` is another one."""
        for here, back in itertools.pairwise(reversed(self._trail)):
            self._go(here, back, through_contact=True)
        origin = self._trail[0]
        if (key := (origin.tobytes(), start.tobytes())) not in self._paths:
            self._paths[key] = checked_path(self._scene, self._planner, origin, start)
            self._paths[key[::-1]] = self._paths[key][::-1]
        for here, there in itertools.pairwise(self._paths[key]):
            self._go(here, there)
            if self._touched:
                raise OSError("the {} touched the {} on a path that the scene says is clear".format(*self._touched))
        self._trail = [start]

    def _go(self, here: np.ndarray, there: np.ndarray, through_contact: bool = False) -> np.ndarray:
        """Move along one line, and return where on it the arm was last sent."""
        if not (np.abs(there) <= self._scene.robot.arm.limits).all():
            raise OSError(f"refused a move to {there.round(3).tolist()}, which is beyond the joint limits")
        if (contact := self._geometry.sweep(here[None], there[None]).contacts[0]) != CLEAR:
            raise OSError(
                "refused a move in which the {} would touch the {}".format(*self._geometry.pair_names(contact))
            )
        error = np.abs(self._read().joints - here)
        if error.max() > DISPLACED and not (through_contact and self._touched):
            raise OSError(
                f"refused a move, as {JOINT_NAMES[error.argmax()]} is {error.max():.4f} rad from its beginning"
            )
        self._touched, line = None, (here, there)  # an earlier contact belongs to the move before
        while (here != there).any() and (through_contact or not self._touched):
            here = self._stream(Trajectory(self._scene.robot.arm, here, there, self._speed), line, through_contact)
        deadline = self._reading.time + SETTLING
        while (error := np.abs(self._reading.joints - here)).max() > ARRIVED and (through_contact or not self._touched):
            if self._read().time > deadline:
                name = JOINT_NAMES[error.argmax()]
                raise TimeoutError(f"{name} is still {error.max():.4f} rad from its target after {SETTLING:g} s")
        return here

    def _stream(self, trajectory: Trajectory, line: tuple[np.ndarray, np.ndarray], through_contact: bool) -> np.ndarray:
        """Send the motion in pieces, each with a braking tail, so that the arm stops by itself if no more come.

        Return where it comes to rest: at the end, or on the way after a contact or a piece that would be late.
        """
        begin, reach, rest = self._reading.time + LEAD, 0.0, (0.0, trajectory.start)
        while (now := self._reading.time - begin) < rest[0]:
            in_time = not reach or now + LEAD <= reach
            stopping = self._touched and not through_contact
            if in_time and not stopping and reach < min(trajectory.duration, now + AHEAD - LEAD):
                reach = min(trajectory.duration, now + AHEAD)
                rest = trajectory.brake(reach)
                times = np.arange(max(0, int(now / KNOT) - 1) * KNOT, reach - KNOT / 4, KNOT)
                times = np.append(times, reach)
                positions, velocities = trajectory.sample(times)
                if rest[0] > reach + 1e-6:
                    times, positions = np.append(times, rest[0]), np.vstack([positions, rest[1]])
                    velocities = np.vstack([velocities, np.zeros(7)])
                velocities[-1] = 0
                self._controller.send(Piece(begin, times, positions, velocities))
            error = np.abs(_from_line(self._read().joints, *line))
            if error.max() > STRAYED and not (through_contact or self._touched):
                raise OSError(
                    f"stopped, as {JOINT_NAMES[error.argmax()]} strayed {error.max():.4f} rad from the swept line"
                )
        return rest[1]

    def _read(self) -> Reading:
        self._reading = self._controller.read()
        self._touched = self._touched or self._reading.touched
        return self._reading
