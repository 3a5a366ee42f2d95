"""Moving by touch in one world: which move to make given the guesses, and how far to go back from a touch.

It knows only the told pose and what the arm has measured. Joints are (7,), in radians.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rade_sim.collision.contact import held_travel, nearest_contact, point_jacobian, unit
from rade_sim.collision.geometry import CLEAR, SweptCheck
from rade_sim.collision.ik import homogeneous, least_deltas
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.task.belief import PoseBelief
from rade_sim.task.chooser import Chooser
from rade_sim.task.evidence import ROUGHLY, Poses
from rade_sim.task.pose_error import bounds, error_between
from rade_sim.task.rules import Rules
from rade_sim.task.shield import at_most

Ask = Callable[[np.ndarray, int], np.ndarray]  # from observations and the attempt, to a policy's deltas (n, 7)

UNEXPLAINED = "a touch was felt that no pose of the fixed object within the doubt explains"
SAME_POSE = bounds(2.0, 0.5)  # a told pose that has changed by less is the same, but for a tracker's noise
JUDGES, MESH_JUDGES = 64, 32  # how many guesses a move is checked against
LENGTHS = (1.0, 0.7, 0.5, 0.25)  # of the moves in each round of candidates, as shares of what the policy asks for
SAMPLED, FOR_GUESSES = 7, 6  # candidates in a round: drawn at the mean, and those for single guesses
TOUCHING_GAP = 0.0015  # metres within which a guess counts as touched, as a touch places it no better
GAIN = 0.3  # the chance of a touch that the whole of the wanted move is worth
GOOD_ENOUGH = -0.3  # the score from which no further round is tried
SIDESTEP = 0.01  # metres away from the fixed object, which later rounds add to some candidates
RETREATS = (0.01, 0.02, 0.04)  # metres; the first that leaves RETREAT_GAP is taken
RETREAT_GAP = 0.004  # metres


class Move(NamedTuple):
    """A chosen move."""

    target: np.ndarray  # where the arm is, if it is refused
    refused: bool  # whether every candidate might have brought together anything but the two objects
    may_touch: bool  # whether it comes within reach of any pose within the doubt


def is_same_pose(before: np.ndarray, after: np.ndarray) -> bool:
    """Tell whether two told offsets (6,) differ by no more than SAME_POSE."""
    return bool((np.abs(error_between(before[None], after[None])) <= SAME_POSE).all())


class _Judges:
    """Some guesses, and what they say of moves from `joints`."""

    def __init__(self, rules: Rules, joints: np.ndarray, poses: Poses) -> None:
        self._geometry, self._poses = rules.geometry, poses
        self._starts = poses.repeated(joints)
        others = self._check(joints, self._geometry.beside_objects)
        self._possible = others.contacts == CLEAR
        self._margins = at_most(rules.margins.nominal, others.clearances)
        objects = self._check(joints, self._geometry.of_objects)
        self._apart = objects.contacts == CLEAR
        self._touching_gaps = at_most(TOUCHING_GAP, objects.clearances / 2)

    def _check(
        self, target: np.ndarray, among: np.ndarray, margins: np.ndarray | None = None, tolerance: float = 0.0
    ) -> SweptCheck:
        placed, grasps = self._poses
        margins = np.zeros(1) if margins is None else margins
        ends = self._poses.repeated(target)
        return self._geometry.swept_check(
            self._starts, ends, placed, margins, grasps=grasps, among=among, tolerance=tolerance
        )

    def touch_chance(self, target: np.ndarray) -> float:
        """Return the share of the guesses for which the two objects touch on the way."""
        touching = self._check(target, self._geometry.of_objects, self._touching_gaps, ROUGHLY).contacts != CLEAR
        return float(touching[self._apart].mean()) if self._apart.any() else 0.0

    def allow(self, target: np.ndarray) -> bool:
        """Tell whether, for every guess, all other pairs keep the shield's margin or come no nearer than they are."""
        contacts = self._check(target, self._geometry.beside_objects, self._margins).contacts
        return bool(self._possible.any() and (contacts[self._possible] == CLEAR).all())


class Feeler:
    """The belief about a fixed object that is told to be at the offset `told` (6,), and the moves that follow."""

    def __init__(self, rules: Rules, chooser: Chooser, told: np.ndarray) -> None:
        self._rules, self._chooser = rules, chooser
        self._geometry = rules.geometry
        self.belief = PoseBelief(rules.geometry, told, *rules.doubt)
        self._count = MESH_JUDGES if rules.geometry.has_meshes else JUDGES

    def is_about(self, told: np.ndarray) -> bool:
        """Tell whether the object is still told to be where it was, so that what has been learned holds."""
        return is_same_pose(self.belief.told, told)

    def choose(self, joints: np.ndarray, ask: Ask) -> Move:
        """Choose among the moves that the policy proposes, for the guesses' mean and for single guesses.

        A move scores by how much it makes of what the policy wants, less the chance that it touches.
        """
        rules = self._rules
        poses = self.belief.poses(self._count)
        central = self._observe(joints, self.belief.central_pose())
        wishes = self._clip(joints, ask(np.vstack([central, self._observe(joints, poses)]), 0)) - joints
        for_mean, for_guesses = wishes[0], wishes[1:]
        wanted = (for_mean + for_guesses.mean(0)) / 2
        judges = _Judges(rules, joints, poses)
        best, most = None, -np.inf
        for number, length in enumerate(LENGTHS):
            single = for_guesses[number * FOR_GUESSES : (number + 1) * FOR_GUESSES]
            deltas = length * np.vstack([for_mean, wanted, single, ask(central.repeat(SAMPLED, 0), number + 1)])
            if number:
                sidestep = self._sidestep(joints, poses)
                deltas = np.vstack([deltas, deltas[::2] + sidestep, sidestep])
            targets = self._clip(joints, deltas)
            targets = targets[self._geometry.in_workspace(self._geometry.held_centres(targets))]
            gains = GAIN * np.minimum((targets - joints) @ wanted / max(wanted @ wanted, 1e-12), 1)
            for row in np.argsort(-gains, kind="stable"):
                if gains[row] <= most:
                    break
                score = gains[row] - judges.touch_chance(targets[row])
                if score > most and judges.allow(targets[row]):
                    best, most = targets[row], score
            if most >= GOOD_ENOUGH:
                break
        if best is None:
            return Move(joints, refused=True, may_touch=True)
        return Move(best, refused=False, may_touch=self.belief.may_touch(joints, best))

    def retreat(self, start: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """Return where to go back to, on the line from `start` on which a touch has brought the arm to `rest`."""
        length = held_travel(self._geometry, start, rest)
        poses = self.belief.poses(self._count)
        for distance in RETREATS:
            if distance < length:
                target = rest + distance / length * (start - rest)
                if np.median(nearest_contact(self._geometry, poses.repeated(target), *poses).gaps) > RETREAT_GAP:
                    return target
        return start

    def _clip(self, joints: np.ndarray, deltas: np.ndarray) -> np.ndarray:
        return self._chooser.clip(deltas, np.tile(joints, (len(deltas), 1)), self._rules.max_delta)[1]

    def _observe(self, joints: np.ndarray, poses: Poses) -> np.ndarray:
        """Return the policy's observation (n, size) for each guess.

        A policy knows only the scene's grasp, so the fixed object is put where it is to the held one as guessed.
        """
        flange = homogeneous(self._geometry.frames(joints[None])[0, FLANGE])
        seen = flange @ np.linalg.inv(flange @ homogeneous(poses.grasps)) @ homogeneous(poses.placed)
        return self._rules.observer(poses.repeated(joints), np.ascontiguousarray(seen[:, :3]))

    def _sidestep(self, joints: np.ndarray, poses: Poses) -> np.ndarray:
        """Return the joint delta that takes the held object SIDESTEP away from most guesses of the fixed one."""
        contact = nearest_contact(self._geometry, poses.repeated(joints), *poses)
        jacobian = point_jacobian(self._geometry, joints, contact.points.mean(0))
        twist = np.append(SIDESTEP * unit(contact.normals.mean(0)), np.zeros(3))
        return least_deltas(jacobian[None], twist[None])[0]
