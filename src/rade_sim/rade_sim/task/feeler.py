"""Moving by touch in one world: which move to make given the guesses, and how far to go back from a touch.

It knows only the told pose and what the arm has measured. Joints are (7,), in radians.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rade_sim.collision.contact import held_travel, nearest_contact, point_jacobian, unit
from rade_sim.collision.ik import homogeneous, least_deltas
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.task.belief import PoseBelief
from rade_sim.task.chooser import Chooser
from rade_sim.task.evidence import Poses
from rade_sim.task.jury import Jury
from rade_sim.task.pose_error import bounds, error_between
from rade_sim.task.rules import Rules

Ask = Callable[[np.ndarray, int], np.ndarray]  # from observations and the attempt, to a policy's deltas (n, 7)

UNEXPLAINED = "a touch was felt that no pose of the fixed object within the doubt explains"
SAME_POSE = bounds(2.0, 0.5)  # a told pose that has changed by less is the same, but for a tracker's noise
JUDGES = (64, 48, 32)  # how many guesses are asked about a touch, if none, one or both of the objects are meshes
LENGTHS = (1.0, 0.7, 0.5, 0.25)  # of the moves in each round of candidates, as shares of what the policy asks for
SAMPLED, FOR_GUESSES = 7, 6  # candidates in a round: drawn at the mean, and those for single guesses
GAIN, STALLED_GAIN = 0.3, 0.7  # the chance of a touch that the whole of the wanted move is worth
GOOD_ENOUGH = -0.3  # the score from which no further round is tried
PATIENCE, STALLED = 3, 0.02  # an arm has stalled if so many moves have taken it less than so many metres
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


class Feeler:
    """The belief about a fixed object that is told to be at the offset `told` (6,), and the moves that follow."""

    def __init__(self, rules: Rules, chooser: Chooser, told: np.ndarray) -> None:
        self._rules, self._chooser = rules, chooser
        self._geometry = rules.geometry
        self.belief = PoseBelief(rules.geometry, told, *rules.doubt)
        self._count = JUDGES[rules.geometry.meshed_objects]
        self.begin()

    def begin(self) -> None:
        """Begin an attempt. Only the belief carries over."""
        self._trail: deque[np.ndarray] = deque(maxlen=PATIENCE + 1)  # where the last moves began
        self._stalls = 0
        self._hunch: Poses | None = None  # the single guess that is followed after a stall

    def is_about(self, told: np.ndarray) -> bool:
        """Tell whether the object is still told to be where it was, so that what has been learned holds."""
        return is_same_pose(self.belief.told, told)

    def choose(self, joints: np.ndarray, ask: Ask) -> Move:
        """Choose among the moves that the policy proposes, for the guesses' mean and for single guesses.

        A move scores by how much it makes of what the policy wants, less the chance that it touches.
        """
        geometry, poses = self._geometry, self.belief.poses(self._count)
        self._watch_for_stall(joints, poses)
        seen = self._observe(joints, self._hunch or self.belief.central_pose())
        wishes = self._clip(joints, ask(np.vstack([seen, self._observe(joints, poses)]), 0)) - joints
        for_mean, for_guesses = wishes[0], wishes[1:]
        wanted, gain = (for_mean, STALLED_GAIN) if self._hunch else ((for_mean + for_guesses.mean(0)) / 2, GAIN)
        jury = Jury(geometry, joints, self.belief, poses, self._rules.margins.nominal)
        best, most = None, -np.inf
        for number, length in enumerate(LENGTHS):
            single = for_guesses[number * FOR_GUESSES : (number + 1) * FOR_GUESSES]
            deltas = length * np.vstack([for_mean, wanted, single, ask(seen.repeat(SAMPLED, 0), number + 1)])
            if number:
                sidestep = self._sidestep(joints, poses)
                deltas = np.vstack([deltas, deltas[::2] + sidestep, sidestep, *jury.slides(length * wanted)])
            targets = self._clip(joints, deltas)
            targets = targets[geometry.in_workspace(geometry.held_centres(targets))]
            gains = gain * np.minimum((targets - joints) @ wanted / max(wanted @ wanted, 1e-12), 1)
            for row in np.argsort(-gains, kind="stable"):
                if gains[row] <= most:
                    break
                score = gains[row] - jury.cost(targets[row], gains[row] - most)
                if score > most:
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

    def _watch_for_stall(self, joints: np.ndarray, poses: Poses) -> None:
        """Follow one of the guesses for a while if the arm gets nowhere, as the mean may be a pose that cannot be."""
        self._trail.append(joints)
        if len(self._trail) <= PATIENCE:
            return
        self._hunch = None
        if held_travel(self._geometry, self._trail[0], joints) < STALLED:
            self._stalls += 1
            self._hunch = poses.take(np.array([self._stalls % self._count]))
            self._trail.clear()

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
