"""What some guesses of the objects' poses say of a move. Joints are (7,), in radians, and lengths are in metres."""

from collections.abc import Iterator

import numpy as np

from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.task.belief import PoseBelief
from rade_sim.task.evidence import ROUGHLY, Poses
from rade_sim.task.pose_error import travel
from rade_sim.task.shield import at_most, least_change

TOUCHING_GAP = 0.0015  # within which a guess counts as touched, as a touch places it no better
STRIKE_COST = 20.0  # what the gripper or the arm coming within the margin counts for, against a touch
MOST_STRIKES = 0.05  # the share of the guesses for which it may
BETWEEN_GUESSES = 0.1  # the share of their spread that adds to that margin, as the true pose is none of them
SLIDING_ROOM = 0.002  # beyond the margins, at which a sliding move aims
_FIRST_ASKED = 8  # guesses; then twice as many each time
_NEAREST = 12  # guesses, past which a move slides
_DIFFERENCE = 1e-4  # radians, of the finite differences


class Jury:
    """Judges moves from `joints` by `some` guesses of a `belief`, and by all where a mistake is a collision."""

    def __init__(self, geometry: Geometry, joints: np.ndarray, belief: PoseBelief, some: Poses, margin: float) -> None:
        with_fixed = np.isin(geometry.beside_objects, geometry.fixed_pairs)
        widened = margin + ROUGHLY + BETWEEN_GUESSES * travel(geometry, belief.spread[None])[0]
        self._touches = _Question(geometry, joints, some, geometry.of_objects, TOUCHING_GAP, 0.5)
        self._strikes = _Question(geometry, joints, belief.poses(), geometry.beside_objects[with_fixed], widened, 1.0)
        self._surroundings = _Question(geometry, joints, some, geometry.beside_objects[~with_fixed], margin, 1.0)

    def cost(self, target: np.ndarray, most: float) -> float:
        """Return a move's chance of a touch, plus the cost of its strikes.

        That is infinite if it would be `most` or more, or if the move is not allowed.
        """
        cost = self._touches.share_against(target, most, ROUGHLY)
        if cost >= most:
            return np.inf
        strikes = self._strikes.share_against(target, min(MOST_STRIKES, (most - cost) / STRIKE_COST), ROUGHLY)
        cost += STRIKE_COST * strikes
        if cost >= most or strikes > MOST_STRIKES or self._surroundings.share_against(target, 0):
            return np.inf
        return cost

    def slides(self, wanted: np.ndarray) -> Iterator[np.ndarray]:
        """Give the deltas nearest to the `wanted` one that slide past the guesses: one without a touch, one with."""
        constraints = [question.constraints() for question in (self._touches, self._strikes, self._surroundings)]
        for chosen in (constraints, constraints[1:]):
            gradients, least = map(np.concatenate, zip(*chosen, strict=True))
            change = least_change(gradients, least - gradients @ wanted) if len(least) else None
            if change is not None:
                yield wanted + change


class _Question:
    """Whether a move from `joints` keeps the pairs of bodies `among` apart by `margin`, or a `share` of their gap.

    A guess that has them in contact already has no say.
    """

    def __init__(
        self, geometry: Geometry, joints: np.ndarray, poses: Poses, among: np.ndarray, margin: float, share: float
    ) -> None:
        starts = poses.repeated(joints)
        present = geometry.swept_check(starts, starts, poses.placed, grasps=poses.grasps, among=among)
        nearest_first = np.argsort(present.clearances, kind="stable")  # they are the likeliest to say no
        apart = nearest_first[present.contacts[nearest_first] == CLEAR]
        self._geometry, self._among = geometry, among
        self._starts, self._poses, self._gaps = starts[apart], poses.take(apart), present.clearances[apart]
        self._margins = at_most(margin, share * self._gaps)

    def share_against(self, target: np.ndarray, enough: float, tolerance: float = 0.0) -> float:
        """Return the share of the guesses that say no, which are asked only until that is over `enough`.

        If none has a say, it is 1.
        """
        size = len(self._starts)
        count = first = 0
        while first < size and count <= enough * size:
            rows = slice(first, first + max(_FIRST_ASKED, first))
            starts, (placed, grasps) = self._starts[rows], self._poses.take(rows)
            ends = np.tile(target, (len(starts), 1))
            swept = self._geometry.swept_check(
                starts, ends, placed, self._margins[rows], grasps=grasps, among=self._among, tolerance=tolerance
            )
            count += int((swept.contacts != CLEAR).sum())
            first += len(starts)
        return count / size if size else 1.0

    def constraints(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `gradients` (k, 7) and `least` (k,), such that a short delta with `gradients @ delta >= least` passes.

        They take the gaps of the nearest guesses as linear in the joints.
        """
        rows = np.arange(min(_NEAREST, len(self._gaps)))
        nudged = (self._starts[rows, None] + _DIFFERENCE * np.eye(7)).reshape(-1, 7)
        placed, grasps = self._poses.take(rows.repeat(7))
        gaps = self._geometry.swept_check(nudged, nudged, placed, grasps=grasps, among=self._among).clearances
        gradients = (gaps.reshape(-1, 7) - self._gaps[rows, None]) / _DIFFERENCE
        return gradients, self._margins[rows] + SLIDING_ROOM - self._gaps[rows]
