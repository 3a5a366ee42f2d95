"""Finding the way out of a scene, by clear random moves of the held object from its training starts alone.

Walks set out from the poses in the least visited places, as in Go-Explore (Ecoffet et al., 2021). A pose from which
straight pulls free the object is an exit. Neighbouring poses are then joined, which shortens the ways that were found.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from arl_common.cache import cached
from arl_common.errors import InputError
from arl_common.seeding import generator
from rade_sim.collision import ik
from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.planning.way_out import PoseSpace, Roadmap, straight_left
from rade_sim.scene.schema import Scene
from rade_sim.task.entanglement import free_shares

WALKS, WALK_MOVES = 256, 6  # at a time
STAGE_MOVES = 100_000  # after which a search without success goes on with smaller cells and margins, for twice as long
FINEST = 4  # times smaller than at first, that these get
WANTED_POSES, WANTED_EXITS = 6000, 50
MARGIN = 0.003  # metres that the first stage's moves keep
EXIT_PULLS, EXIT_SHARE = 12, 0.25
EDGES = 12  # neighbours to which each pose is joined, where the move is clear
HOMEWARD = 0.1  # share of the way back to its start's joints that a move goes, as far as that leaves the object alone
_LIMIT_MARGIN = 0.05  # radians
_LARGEST_DELTA = 0.4  # radians
_CODE = hashlib.sha256(b"".join(Path(__file__).with_name(n).read_bytes() for n in ("exploration.py", "way_out.py")))


class _Search:
    """A tree of poses from each training start. It keeps one pose in each cell of a grid."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._geometry = scene, Geometry(scene)
        self._space = PoseSpace(self._geometry)
        self._limits = scene.robot.arm.driven_limits - _LIMIT_MARGIN
        self._rng = generator(0, "exploration")
        self._starts = scene.find_starts("train")
        count = len(self._starts)
        self.joints = self._starts.copy()
        self._coordinates = self._space(self.joints)
        self._parents, self.roots = np.full(count, -1), np.arange(count)
        self.exits = np.zeros(count, bool)
        self._tries = np.zeros(count)
        self.moves = 0

    def grow(self, fineness: float, until: int, roots: np.ndarray, report: Callable[[], None]) -> None:
        """Walk on in the trees of `roots` until they have enough poses and exits, or `until` moves have been made."""
        cell = self._space.radius / 3 / fineness
        margin = min(MARGIN, self._geometry.nearest(self._starts).clearances.min() / 3) / fineness**2
        taken = set(self._cells(self.joints, self._coordinates, cell))
        while self.moves < until:
            own = np.isin(self.roots, roots)
            if own.sum() >= WANTED_POSES and (own & self.exits).sum() >= WANTED_EXITS:
                return
            origins = self._least_visited(np.flatnonzero(own & ~self.exits), 1.5 * cell)
            ends = self._walk(origins, cell, margin)
            coordinates = self._space(ends)
            new = np.zeros(WALKS, bool)
            for walk, key in enumerate(self._cells(ends, coordinates, cell)):
                new[walk] = key not in taken
                taken.add(key)
            if new.any():
                self._add(ends[new], coordinates[new], origins[new])
            report()

    def _cells(self, joints: np.ndarray, coordinates: np.ndarray, cell: float) -> list[bytes]:
        """Return for each pose a key of its cell, in position and rotation."""
        from scipy.spatial.transform import Rotation

        flanges = self._geometry.frames(np.vstack([self._starts[:1], joints]))[:, FLANGE, :, :3]
        rotations = Rotation.from_matrix(flanges[1:] @ flanges[0].T).as_rotvec()
        places = np.hstack([coordinates[:, :3], 0.6 * self._space.radius * rotations]) // cell
        return [row.tobytes() for row in places.astype(np.int32)]

    def _least_visited(self, among: np.ndarray, size: float) -> np.ndarray:
        """Draw a pose for each walk: above all in cubes of `size` (m) that few have set out from, and seldom twice."""
        cubes = (self._coordinates[among, :3] // size).astype(np.int64) @ [1, 2**20, 2**40]
        cubes = np.unique(cubes, return_inverse=True)[1]
        own = 1 / (1 + self._tries[among]) ** 2
        weights = own / np.bincount(cubes, own)[cubes] / (8 + np.bincount(cubes, self._tries[among])[cubes]) ** 2
        origins = self._rng.choice(among, WALKS, p=weights / weights.sum())
        np.add.at(self._tries, origins, 1)
        return origins

    def _walk(self, origins: np.ndarray, cell: float, margin: float) -> np.ndarray:
        """Return where walks end. Each repeats a twist about the closest point until it is refused, then draws anew."""
        geometry, rng = self._geometry, self._rng
        joints, homes = self.joints[origins], self._starts[self.roots[origins]]
        twists, refused = np.zeros((WALKS, 6)), np.ones(WALKS, bool)
        units = cell * np.repeat([1, 0.7 / self._space.radius], 3)
        for _ in range(WALK_MOVES):
            drawn = rng.normal(size=(WALKS, 6)) * units * np.exp(rng.uniform(-2, 0, (WALKS, 1)))
            twists[refused] = drawn[refused]
            jacobians = ik.jacobians(geometry.frames(joints), geometry.between_objects(joints).points[:, 0])
            swings = HOMEWARD * (homes - joints)
            deltas = swings + ik.least_deltas(jacobians, twists - (jacobians @ swings[..., None])[..., 0])
            targets = joints + deltas
            made = (np.abs(targets) < self._limits).all(1) & (np.abs(deltas).max(1) < _LARGEST_DELTA)
            made &= geometry.in_workspace(geometry.held_centres(targets))
            made[made] = geometry.swept_check(joints[made], targets[made], margins=np.array([margin])).contacts == CLEAR
            joints[made], refused = targets[made], ~made
        self.moves += WALKS * WALK_MOVES
        return joints

    def _add(self, joints: np.ndarray, coordinates: np.ndarray, parents: np.ndarray) -> None:
        exits = free_shares(self._scene, joints, EXIT_PULLS) >= EXIT_SHARE
        self.exits = np.append(self.exits, exits | (straight_left(self._geometry, joints) <= 0))
        self.joints, self._coordinates = np.vstack([self.joints, joints]), np.vstack([self._coordinates, coordinates])
        self._parents, self.roots = np.append(self._parents, parents), np.append(self.roots, self.roots[parents])
        self._tries = np.append(self._tries, np.zeros(len(joints)))

    def _edges(self) -> np.ndarray:
        """Return the pairs (2, m) of poses that a walk has joined, or that one clear move of the object joins."""
        from scipy.spatial import KDTree
        from scipy.spatial.transform import Rotation

        geometry, count = self._geometry, len(self.joints)
        nearest = KDTree(self._coordinates).query(self._coordinates, min(EDGES + 1, count), eps=0.5)[1]
        pairs = np.column_stack([np.arange(count).repeat(nearest.shape[1]), nearest.ravel()])
        a, b = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0).T
        frames, centres = geometry.frames(self.joints), geometry.held_centres(self.joints)
        rotations = Rotation.from_matrix(frames[:, FLANGE, :, :3])
        twists = np.hstack([centres[b] - centres[a], (rotations[b] * rotations[a].inv()).as_rotvec()])
        targets = self.joints[a] + ik.least_deltas(ik.jacobians(frames, centres)[a], twists)
        lengths = np.linalg.norm(self._coordinates[a] - self._coordinates[b], axis=1)
        clear = np.linalg.norm(self._space(targets) - self._coordinates[b], axis=1) < lengths / 5
        clear[clear] = geometry.swept_check(self.joints[a[clear]], targets[clear]).contacts == CLEAR
        walked = np.flatnonzero(self._parents >= 0)
        return np.unique(np.hstack([[a[clear], b[clear]], [self._parents[walked], walked]]), axis=1)

    def roadmap(self) -> Roadmap:
        """Return all the poses, with their shortest ways to success. From an exit, the way is a straight line."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        success, exits = len(self.joints), np.flatnonzero(self.exits)
        a, b = self._edges()
        straight = np.maximum(straight_left(self._geometry, self.joints), 1e-6)
        lengths = np.append(np.linalg.norm(self._coordinates[a] - self._coordinates[b], axis=1) + 1e-9, straight[exits])
        ends = np.append(a, exits), np.append(b, np.full(len(exits), success))
        graph = csr_array((lengths, np.array(ends, np.int32)), shape=(success + 1, success + 1))
        to_success, following = dijkstra(graph, directed=False, indices=success, return_predecessors=True)
        to_exit = np.full(success, np.inf)
        for pose in np.argsort(to_success)[1 : np.isfinite(to_success).sum()]:
            after = following[pose]
            to_exit[pose] = 0 if self.exits[pose] else to_exit[after] + to_success[pose] - to_success[after]
        return Roadmap(self.joints, to_exit, to_success[:-1])


def _explore(scene: Scene, budget: int, progress: Callable[[float], None]) -> Roadmap:
    search = _Search(scene)
    starts = stuck = np.arange(len(scene.starts["train"]))
    roadmap = Roadmap(search.joints, *np.full((2, len(starts)), np.inf))
    stage = 0
    while len(stuck) and search.moves < budget:
        until = min(search.moves + STAGE_MOVES * 2**stage, budget)
        search.grow(min(2 ** (stage / 2), FINEST), until, stuck, lambda: progress(search.moves / budget))
        if search.exits.any():
            roadmap = search.roadmap()
            stuck = starts[np.isinf(roadmap.to_success[starts])]
        stage += 1
    kept = np.isfinite(roadmap.to_success)
    kept[starts] = True
    return Roadmap(*(values[kept] for values in roadmap))


def explore(scene: Scene, budget: int, progress: Callable[[float], None] = lambda share: None) -> Roadmap:
    """Return the roadmap that up to `budget` moves find. It depends on the scene and its training starts alone.

    Raise an `InputError` if no training start has a way out.
    """
    key = f"roadmap {_CODE.hexdigest()} {scene.identity} {scene.starts['train']} {budget}"
    roadmap = Roadmap(*cached(key, lambda: _explore(scene, budget, progress)))
    if np.isinf(roadmap.to_success).all():
        raise InputError(
            f"{scene.name}: found no way out from any training start in {budget:,} clear random moves. The objects may"
            " be closed round each other, or the arm's reach, an obstacle or task.workspace may bar the way."
            " To search for longer, give a larger explore_moves; to train regardless, give explore as false"
        )
    return roadmap
