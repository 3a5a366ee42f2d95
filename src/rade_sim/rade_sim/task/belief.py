"""Where the fixed object may be: a set of guesses, which every clear move and every touch narrows down.

It is a particle filter for a pose that does not change. New evidence is brought in by degrees. After each degree the
guesses are resampled, and then scattered by Metropolis steps that answer to all the evidence so far, so that they do
not collapse onto a few (resample-move with adaptive tempering). Joints are (7,), in radians.
"""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from arl_common.seeding import generator
from rade_sim.collision.contact import force_of, held_travel, unit
from rade_sim.collision.geometry import CLEAR, TOUCH, Geometry
from rade_sim.task import pose_error
from rade_sim.task.evidence import ClearLine, Evidence, FeltTouch, Poses
from rade_sim.task.messages import MoveResults

# Meshes take longer, so these two are for scenes in which none, one or both of the objects are meshes.
GUESSES = (500, 300, 128)
MOST_LINES = (24, 16, 10)  # that are remembered
MOST_TOUCHES = 16
# By how much the best guess may fit the evidence worse than before: without a new search, and at all.
SURPRISING_COST, UNEXPLAINED_COST = 3.0, 6.0
SLIDING = 0.006  # metres before a touch is felt, in which the objects may have been in contact already
_BEYOND_REACH = 0.003  # metres
_THOROUGH = 4  # times as many guesses, in a new search
_MOST_DEGREES = 8
_KEPT_SHARE = 0.25  # of the guesses, that each degree leaves effective
_STALE_SHARE = 0.3  # of the guesses, that may be copies of others before they are scattered
_SMALLEST_STEP = 0.0002  # metres, and ten times as many radians
_DEGREES = np.geomspace(1, 1e-3, 25)


class PoseBelief:
    """Guesses of the fixed object's offset, within `bounds` (6,) of the `told` one (6,), and of the grasp's error.

    Before any evidence, they are uniform within those bounds and `grasp_bounds` (6,).
    """

    def __init__(
        self,
        geometry: Geometry,
        told: np.ndarray,
        bounds: np.ndarray,
        grasp_bounds: np.ndarray,
        rng: np.random.Generator | None = None,
    ) -> None:
        self._geometry, self._rng = geometry, rng or generator(0, "guesses")
        self.told = told.copy()
        self._bounds = np.concatenate([bounds, grasp_bounds])
        self._told_pose = pose_error.displacements(told[None], geometry.fixed_centre)
        reach = pose_error.travel(geometry, bounds[None]) + pose_error.grasp_travel(geometry, grasp_bounds[None])
        self._reach = reach + _BEYOND_REACH
        self._evidence: list[Evidence] = []
        self._worth: list[float] = []  # of each: the share of the guesses that it spoke against
        self._scatter_anew()

    def sample(self, count: int) -> np.ndarray:
        """Return some guesses (count, 6) of the fixed object's offset from the scene."""
        return self._offsets(self._errors[:count])

    @property
    def mean(self) -> np.ndarray:
        """The mean (6,) of the offsets."""
        return self._offsets(self._errors.mean(0, keepdims=True))[0]

    @property
    def spread(self) -> np.ndarray:
        """The standard deviations (6,) of the offsets."""
        return self._errors[:, :6].std(0)

    def poses(self, count: int | None = None) -> Poses:
        """Return a sample of the guesses, or all."""
        return self._poses(self._errors[:count])

    def central_pose(self) -> Poses:
        """Return the mean, as the one guess that stands for all."""
        return self._poses(self._errors.mean(0, keepdims=True))

    def may_touch(self, start: np.ndarray, end: np.ndarray) -> bool:
        """Tell whether a move comes near any pose within the bounds, whatever the evidence says."""
        swept = self._geometry.swept_check(start[None], end[None], self._told_pose, self._reach, fixed_only=True)
        return bool(swept.contacts[0] != CLEAR)

    def learn(self, start: np.ndarray, results: MoveResults, row: int = 0) -> bool:
        """Take in a `row` of the results of a move from `start`. Return False for a touch that no guess explains."""
        touched = results.contacts[row] in self._geometry.of_objects
        end = results.felt[row] if touched and len(results.felt) else results.joints[row]
        way = results.path if len(results.path) else None
        if touched:
            return self.touched(start, end, results.torques[row] if len(results.torques) else None, way)
        self.cleared(*([start, end] if way is None else way))
        return True

    def cleared(self, *waypoints: np.ndarray) -> None:
        """Take in that nothing was felt on the lines between `waypoints`.

        If every guess was in the way, the object has been moved, and all that was known before is dropped.
        """
        lines: list[Evidence] = [line for line in _lines(waypoints) if self.may_touch(*line)]
        if not self._take_in(lines):
            self._evidence, self._worth = [], []
            self._scatter_anew()
            self._take_in(lines)

    def touched(
        self, start: np.ndarray, felt: np.ndarray, torques: np.ndarray | None, way: np.ndarray | None = None
    ) -> bool:
        """Take in a touch at the joints `felt`, on a move from `start`. Return False if no guess explains it.

        `torques` (7,) are the external ones, if they are sensed. Nothing was felt along the waypoints `way` (k, 7); by
        default, that is the line from `start` until shortly before.
        """
        geometry = self._geometry
        if way is None:
            share = 1 - SLIDING / max(held_travel(geometry, start, felt), SLIDING)
            way = np.array([start, start + share * (felt - start)] if share else [])
        if torques is None:
            before, after = geometry.held_centres(np.array([way[-1] if len(way) else start, felt]))
            touch = FeltTouch(felt, unit(before - after), measured=False)
        else:
            touch = FeltTouch(felt, unit(force_of(geometry, felt, torques)), measured=True)
        return self._take_in([touch, *_lines(way)])

    def apart_at(self, joints: np.ndarray) -> np.ndarray:
        """Return the guesses (n, 12) with which nothing touches at `joints`: the offset, then the grasp's error."""
        poses = self._poses(self._errors)
        gaps = self._geometry.nearest(poses.repeated(joints), poses.placed, grasps=poses.grasps).clearances
        return np.hstack([self._offsets(self._errors), self._errors[:, 6:]])[gaps > TOUCH]

    def copy(self) -> Self:
        """Return a belief that knows the same, and goes its own way."""
        return copy.deepcopy(self, {id(self._geometry): self._geometry})

    def state(self) -> dict[str, np.ndarray]:
        """Return what has been learned, as arrays for `restore`."""
        lines = [(*item.start, *item.end, worth) for item, worth in self._remembered(ClearLine)]
        touches = [(*item.joints, *item.away, item.measured) for item, _ in self._remembered(FeltTouch)]
        return {
            "told": self.told,
            "errors": self._errors,
            "lines": np.reshape(lines, (-1, 15)),
            "touches": np.reshape(touches, (-1, 11)),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Go on from the `state` of a belief with the same told offset and the same bounds."""
        touches = np.reshape(state["touches"], (-1, 11))
        lines = np.reshape(state["lines"], (-1, 15))
        self._evidence = [FeltTouch(row[:7], row[7:10], bool(row[10])) for row in touches]
        self._evidence += [ClearLine(row[:7], row[7:14]) for row in lines]
        self._worth = [1.0] * len(touches) + lines[:, 14].tolist()
        self._errors = np.reshape(state["errors"], (-1, 12)).copy()
        self._costs = self._costs_of(self._evidence, self._errors)

    def _remembered(self, kind: type) -> list[tuple[Any, float]]:
        return [pair for pair in zip(self._evidence, self._worth, strict=True) if isinstance(pair[0], kind)]

    def _offsets(self, errors: np.ndarray) -> np.ndarray:
        return pose_error.combined(np.tile(self.told, (len(errors), 1)), errors[:, :6])

    def _poses(self, errors: np.ndarray) -> Poses:
        geometry = self._geometry
        placed = pose_error.displacements(self._offsets(errors), geometry.fixed_centre)
        grasps = pose_error.displacements(errors[:, 6:], geometry.held_centre)
        return Poses(*(transforms.repeat(len(errors) // len(transforms), 0) for transforms in (placed, grasps)))

    def _scatter_anew(self, multiple: int = 1) -> None:
        """Draw the guesses without evidence. They come in opposite pairs, so that their mean is the told pose."""
        count = multiple * GUESSES[self._geometry.meshed_objects]
        half = self._rng.uniform(-self._bounds, self._bounds, (count // 2, 12))
        self._errors = np.stack([half, -half], axis=1).reshape(-1, 12)  # of the pose, then of the grasp
        self._costs = np.zeros(count)  # of all the evidence that is remembered
        self._stale = 0.0

    def _costs_of(self, evidence: Sequence[Evidence], errors: np.ndarray, most: np.ndarray | None = None) -> np.ndarray:
        """Return the costs (n,) of guesses. One that passes its `most` (n,) is not worked out to the end."""
        costs = np.zeros(len(errors))
        going = np.arange(len(errors)) if most is None else np.flatnonzero(most > 0)
        if not len(going) or not evidence:
            return costs
        poses = self._poses(errors[going])
        for item in evidence:
            costs[going] += item.costs(self._geometry, poses)
            if most is not None:
                within = costs[going] < most[going]
                going, poses = going[within], poses.take(within)
        return costs

    def _take_in(self, new: list[Evidence]) -> bool:
        """Update the guesses. If none fits, look among all poses again; if none fits then, change nothing."""
        if not new:
            return True
        before = (self._errors, self._costs)
        usual = np.median(self._costs)
        poses = self._poses(self._errors)
        each = np.array([item.costs(self._geometry, poses) for item in new])
        worth = (each > 1).mean(1)
        if not each.any():
            return True
        self._temper(self._evidence, new, each.sum(0))
        if self._costs.min() > usual + SURPRISING_COST:
            self._search_anew([*new, *self._evidence])
        if self._costs.min() > usual + UNEXPLAINED_COST:
            self._errors, self._costs = before
            return False
        self._remember(new, worth.tolist())
        return True

    def _search_anew(self, evidence: list[Evidence]) -> None:
        """Find guesses for all the `evidence` from the beginning, and take them if they fit it better."""
        errors, costs = self._errors, self._costs
        self._scatter_anew(_THOROUGH)
        self._temper([], evidence, self._costs_of(evidence, self._errors), effort=2)
        if np.median(self._costs) < np.median(costs):
            errors, costs = self._errors[: len(errors)], self._costs[: len(errors)]
        self._errors, self._costs = errors, costs

    def _remember(self, new: list[Evidence], worth: list[float]) -> None:
        """Keep the latest touches, and the lines that told the most. Those come first, as they rule out the most."""
        self._evidence, self._worth = [*new, *self._evidence], [*worth, *self._worth]
        lines = sorted(self._remembered(ClearLine), key=lambda pair: -pair[1])
        touches = self._remembered(FeltTouch)
        most_lines = MOST_LINES[self._geometry.meshed_objects]
        kept = touches[:MOST_TOUCHES] + lines[:most_lines]
        dropped = [item for item, _ in touches[MOST_TOUCHES:] + lines[most_lines:]]
        self._evidence, self._worth = [item for item, _ in kept], [value for _, value in kept]
        self._costs = self._costs - self._costs_of(dropped, self._errors)

    def _temper(self, old: list[Evidence], new: list[Evidence], added: np.ndarray, effort: int = 1) -> None:
        """Bring in the `new` evidence, which adds the costs `added` (n,) to those of the `old`."""
        count, done = len(added), 0.0
        for degree in range(effort * _MOST_DEGREES, 0, -1):
            steps = (1 - done) * _DEGREES
            weights = np.exp(-steps[:, None] * (added - added.min()))
            effective = weights.sum(1) ** 2 / (weights**2).sum(1) / count
            chosen = 0 if degree == 1 else int(np.argmax(effective >= min(_KEPT_SHARE, effective[-1])))
            done += steps[chosen]
            total = weights[chosen].cumsum()
            rows = total.searchsorted((np.arange(count) + self._rng.random()) / count * total[-1])
            self._stale += 1 - len(np.unique(rows)) / count
            rows = self._rng.permutation(rows)
            self._errors, self._costs, added = self._errors[rows], self._costs[rows], added[rows]
            if self._stale > _STALE_SHARE:
                self._stale = 0.0
                for _ in range(2 * effort):
                    self._scatter(old, new, added, done)
            if chosen == 0:
                break
        self._costs = self._costs + added

    def _scatter(self, old: list[Evidence], new: list[Evidence], added: np.ndarray, share: float) -> None:
        """Make one Metropolis step, in place, with a `share` of the new evidence's costs.

        A step is a part of the difference between two other guesses, so it follows the shape of the set.
        """
        rng, errors = self._rng, self._errors
        count = len(errors)
        differences = errors[rng.permutation(count)] - errors[rng.permutation(count)]
        noise = _SMALLEST_STEP * np.tile(np.repeat([1, 10], 3), 2) * (self._bounds > 0)
        tried = errors + rng.uniform(0.1, 0.6, (count, 1)) * differences + noise * rng.standard_normal(errors.shape)
        # The grasp is hardly narrowed down, so its steps are turned back at the bounds, and are not lost there.
        largest = self._bounds[6:]
        tried[:, 6:] = 2 * np.clip(tried[:, 6:], -largest, largest) - tried[:, 6:]
        most = self._costs + share * added + rng.exponential(size=count)
        most[(np.abs(tried) > self._bounds).any(1)] = 0
        new_costs = self._costs_of(new, tried, most / share)
        most -= share * new_costs
        old_costs = self._costs_of(old, tried, most)
        taken = old_costs < most
        errors[taken], self._costs[taken], added[taken] = tried[taken], old_costs[taken], new_costs[taken]


def _lines(waypoints: Sequence[np.ndarray] | np.ndarray) -> list[ClearLine]:
    """Return the lines between `waypoints`. A single one is a line that goes nowhere."""
    ends = [waypoints[0]] * 2 if len(waypoints) == 1 else waypoints
    return [ClearLine(np.array(start), np.array(end)) for start, end in itertools.pairwise(ends)]
