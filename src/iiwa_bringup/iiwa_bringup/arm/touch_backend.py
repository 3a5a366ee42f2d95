"""The back end for an arm that works by touch. Joints are (7,) arrays in radians, and a path is (n, 7).

Its `Moves` carry the fixed object's pose as stated, which is the centre of the doubt, in the place of the true one,
and the mean of the monitor's belief as the believed one.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from arl_common.errors import Aborted, InputError
from arl_common.seeding import generator
from iiwa_bringup.arm.backend import NEARBY, Arm
from iiwa_bringup.arm.motion import DISPLACED
from iiwa_bringup.arm.operator import MOVING
from iiwa_bringup.arm.serving import ServingArm
from iiwa_bringup.arm.touch_motion import TouchMotion
from iiwa_bringup.arm.touch_sensor import HELD_ON_FIXED, Touch
from rade_sim.collision.geometry import CLEAR
from rade_sim.planning.free_space import PlanningError
from rade_sim.robot.trajectory import nearest_on_line
from rade_sim.task.messages import RESET, MoveResults, Moves
from rade_sim.task.pose_error import combined, displacements, draw_errors, error_between
from rade_sim.task.resting import eased
from rade_sim.task.state import WorldState
from rade_sim.task.threading_in import UNREACHABLE

BACK_OFF = 0.01  # metres that the held object goes back from where a touch began
ON_THE_WAY = 0.02  # radians from its last line, within which nothing else has moved the arm since
PATH_ACCURACY = 0.001  # radians by which the measured joints may be off the path that is reported


def simplified(path: np.ndarray) -> np.ndarray:
    """Return the few waypoints (k, 7) of a `path` (n, 7) from whose lines none is over PATH_ACCURACY away."""
    errors = np.abs(path - nearest_on_line(path, path[0], path[-1])).max(axis=1)
    if errors.max() <= PATH_ACCURACY:
        return path[[0, -1]]
    furthest = int(errors.argmax())
    return np.vstack([simplified(path[: furthest + 1])[:-1], simplified(path[furthest:])])


class TouchArm(Arm):
    """A touch of the held object on the fixed one ends a move, and leaves the arm in control.

    It ends a reset too: the arm backs off, and the monitor asks again with what it has learned. A rehearsal's fixed
    object is put somewhere within the doubt, which `seed` chooses.
    """

    _motion: TouchMotion

    def __init__(self, *arguments: Any, seed: int = 0, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._sensor = self._motion.sensor
        self._seed = seed
        self._stated = np.zeros(6)
        self._hidden: tuple[np.ndarray, np.ndarray] | None = None  # a stated offset, and a rehearsal's error about it
        self._way_in: list[np.ndarray] = []  # the waypoints since it was last beyond the fixed object's reach
        self._touch: Touch | None = None  # that has ended the present request
        self._clear_path: list[np.ndarray] = []  # the measured waypoints of that request, as far as nothing was felt

    def __call__(self, moves: Moves) -> MoveResults:
        """Carry out any kind of move, and tell what was felt."""
        self._touch, self._clear_path = None, []
        states = WorldState.from_rows(moves.world_states)
        if moves.kind == RESET:
            self._state(states.true_offset[0])
        elif len(moves.world_states):
            self._believe(states.believed_offset[0])
        results = super().__call__(moves)
        results = results._replace(felt=results.joints, path=np.array(self._clear_path).reshape(-1, 7))
        if touch := self._touch:
            pair = self._space.geometry.pair_named(*HELD_ON_FIXED)
            results = results._replace(contacts=np.array([pair]), felt=touch.joints[None])
            if touch.torques is not None:
                results = results._replace(torques=touch.torques[None])
        return results

    def probe(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Make a move. Each is paced by where it goes, so one that may touch is like any other."""
        return self.move(worlds, targets, refused)

    def retreat(self, worlds: np.ndarray, targets: np.ndarray) -> MoveResults:
        """Go back from a touch, whose force fades on the way."""
        with self._retreating():
            return self.move(worlds, targets, np.zeros(1, bool))

    @contextlib.contextmanager
    def _retreating(self) -> Iterator[None]:
        self._motion.retreating = True
        try:
            yield
        finally:
            self._motion.retreating = False

    def _state(self, stated: np.ndarray) -> None:
        """Take `stated` (6,) for the centre of the doubt."""
        reach, joints = self._sensor.reach, self._guards.joints[None]
        has_moved = self._in_control and self._differ(self._stated, stated)
        room_before = reach.room(joints)[0] if has_moved else np.inf
        if self._differ(self._stated, stated):
            self._way_in = []
        self._stated = stated
        self._sensor.centre_on(stated)
        if has_moved and min(room_before, reach.room(joints)[0]) < NEARBY:
            self._object_moved_nearby()

    def _differ(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Tell whether two offsets (6,) are further apart than the noise of a measured pose."""
        return bool((np.abs(error_between(first[None], second[None])) > self._margins.error_bounds).any())

    def _believe(self, offset: np.ndarray) -> None:
        """Plan and check by the belief's mean (6,). It changes as the arm learns, which is no move of the object."""
        self._margins = self._margins.at(offset)
        self._motion.believed_pose = displacements(offset[None], self._space.geometry.fixed_centre)

    def _planned_path(self, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Return a path that keeps the margins about the mean.

        The mean of widely spread guesses may be where the arm is. Then the path first goes back as the arm has come.
        """
        way_back = [start]
        if len(self._way_in) > 1 and np.abs(start - nearest_on_line(start, *self._way_in[-2:])).max() <= ON_THE_WAY:
            way_back += self._way_in[-2::-1]
        for count, joints in enumerate(way_back[:-1]):
            with contextlib.suppress(PlanningError):
                return np.vstack(
                    [*way_back[:count], self._space.travel_path(self._planner, joints, goal, self._margins)]
                )
        margins = self._margins
        with contextlib.suppress(InputError):  # then no path can begin there, and that names the contact
            margins = margins.at(eased(self._space.geometry, way_back[-1], margins.believed[0]))
        return np.vstack([*way_back[:-1], self._space.travel_path(self._planner, way_back[-1], goal, margins)])

    def _place_object(self, offset: np.ndarray) -> None:
        """Have a rehearsal's fixed object be somewhere within the doubt of the stated `offset` (6,)."""
        if self._hidden is None or self._differ(self._hidden[0], offset):
            rng, bounds = generator(self._seed, "doubt"), self._sensor.reach.doubt
            errors, _ = draw_errors(
                self._space.geometry, self._guards.joints[None], bounds, rng, offset[None], np.zeros(6)
            )
            self._hidden = offset, errors
        super()._place_object(combined(offset[None], self._hidden[1])[0])

    def _agent_move(self, target: np.ndarray) -> int:
        """Make an agent's move or its retreat. Return the index of a pair that has collided, or CLEAR."""
        guards = self._guards
        if not self._in_control:
            raise Aborted(self._operator.cause or "no turn has begun")
        with self._guarded():
            self._feel_along(target)
        if guards.touched:
            self._give_up_control()
            return self._space.geometry.pair_named(*guards.touched)
        return CLEAR

    def _feel_along(self, target: np.ndarray) -> None:
        """Follow one line, and note its clear part and its touch. Only a collision is left in `guards.touched`."""
        guards, motion = self._guards, self._motion
        start = motion.commanded
        self._retreat = []
        if not motion.retreating:
            goes_on = self._way_in and np.abs(start - self._way_in[-1]).max() <= ON_THE_WAY
            if not goes_on or self._sensor.reach.room(start[None])[0] > 0:
                self._way_in = [start]
            self._way_in.append(target)
        self._follow_line(target, came_by=self._way_in[-2:-1] or [start])
        self._trail = [motion.commanded]
        touch = self._sensor.touch if guards.touched == HELD_ON_FIXED else None
        if motion.retreating:
            return
        # A force shows in the torques as late as the driver's filter makes it.
        felt_from = self._sensor.quiet_until - guards.profile.touch.torque_filter if touch else np.inf
        trace = np.array(
            [joints for stamp, joints in motion.trace.items() if stamp <= max(felt_from, min(motion.trace))]
        )
        self._clear_path.extend(simplified(trace)[1 if self._clear_path else 0 :])
        if touch:
            guards.touched, self._touch = None, touch
            self._retreat = [motion.commanded, self._backed_off(start, trace[-1])]
            if objection := self._sensor.objection(touch, motion.commanded - start):
                raise Aborted(objection)

    def _follow_line(self, target: np.ndarray, came_by: list[np.ndarray], settle: float = 0) -> None:
        """Follow a line, and have the way in end wherever that leaves the arm."""
        try:
            super()._follow_line(target, came_by, settle)
        finally:
            self._way_in[-1:] = [self._motion.commanded]

    def _backed_off(self, start: np.ndarray, began: np.ndarray) -> np.ndarray:
        """Return the joints on the last line, from `start`, that are BACK_OFF before those at which a touch `began`."""
        reach = self._sensor.reach
        way = nearest_on_line(began, start, self._motion.commanded) - start
        travel = np.linalg.norm(reach.levers(began[None], reach.held_points) @ way, axis=-1).max()
        return start + way * (1 - BACK_OFF / max(travel, BACK_OFF))

    def _follow_path(self, path: np.ndarray) -> None:
        """Go back from a contact along a `path` by which the arm has come."""
        with self._retreating():
            super()._follow_path(path)

    def _back_off(self) -> None:
        """Leave the touch at which the arm rests, if it does."""
        way_back, self._retreat = self._retreat, []
        self._follow_path(np.array(way_back))
        self._trail = [self._motion.commanded]

    def _travel_to_start(self, start: np.ndarray) -> np.ndarray:
        """Follow a planned path to `start`, or as far as a touch and a little back. Return the measured path."""
        motion = self._motion
        if self._in_control:
            self._place_object(self._true_offset)
            self._back_off()
            if np.abs(start - motion.commanded).max() <= DISPLACED:
                return np.array([start, start])
            path = self._planned_path(motion.commanded, start)
        else:
            _, path = self._take_control(start)
        self._operator.show(MOVING)
        for waypoint in path[1:]:
            self._feel_along(waypoint)
            if self._guards.touched:
                first, second = self._guards.touched
                raise Aborted(f"{UNREACHABLE}: the {first} touched the {second}")
            if self._touch:
                self._back_off()
                break
        return np.array(self._clear_path or [start, start])


class ServingTouchArm(ServingArm, TouchArm):
    """An arm that serves goals by touch."""

    def _may_touch(self) -> bool:
        """Tell whether the doubt could put the fixed object against the arm."""
        return bool(self._sensor.reach.room(self._guards.joints[None])[0] < 0)

    def _release(self, after_goal: bool = True) -> None:
        """Leave the arm to other programs, after which no way back from a touch is known."""
        self._retreat = []
        super()._release(after_goal)
