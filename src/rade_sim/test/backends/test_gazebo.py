"""Gazebo's physics and contacts against the swept check."""

import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil
import pytest

from arl_common.optional import has_module
from benchmarks.gazebo import move, outcomes, random_moves, reset
from benchmarks.meshes import tube
from rade_sim.backends.registry import BACKENDS
from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.scene.mesh_files import stl_bytes
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.task.pose_error import displacements
from rade_sim.task.settings import TaskSettings

pytestmark = pytest.mark.skipif(not has_module("gz.sim8"), reason="Gazebo's Python bindings are not installed")


@pytest.fixture(scope="module")
def gazebo(scene):
    with contextlib.closing(BACKENDS["gazebo"].open(scene, 1)) as simulator:
        yield simulator


def test_gazebo_and_the_swept_check_agree_outside_a_band_of_2_mm(scene, gazebo):
    geometry, rng, compared = Geometry(scene), np.random.default_rng(0), []
    for start, end in zip(*random_moves(scene, 500, rng), strict=True):
        offset = rng.uniform(-0.002, 0.002, 6) * [1, 1, 1, 7, 7, 7] * (rng.random() < 0.3)
        placed = displacements(offset[None], np.array(scene.fixed.centre))
        least = geometry.nearest(np.linspace(start, end, 1000), placed).clearances.min()
        assert reset(gazebo, start, offset).contacts[0] == CLEAR
        result = move(gazebo, end)
        if abs(least) > 0.002:
            swept = geometry.swept_check(start[None], end[None], placed).contacts[0]
            assert (result.contacts[0] == CLEAR) == (swept == CLEAR) == (least > 0), (start, end, offset)
            compared.append(least > 0)
    assert len(compared) > 400
    assert 0.2 < np.mean(compared) < 0.8


def test_a_move_may_end_at_a_joints_limit(scene, gazebo):
    start = np.array([1.148, 0.806, 0.264, -1.477, -0.415, 2.076, -0.794])
    end = np.array([1.278, 0.892, 0.23, -1.341, -0.355, scene.robot.arm.limits[5], -0.643])
    reset(gazebo, start, np.zeros(6))
    np.testing.assert_allclose(move(gazebo, end).joints[0], end, atol=1e-4)


@pytest.mark.parametrize(
    "names",
    [
        ("held object", "fixed object"),
        ("held object", "obstacle 0"),
        ("held object", "floor"),
        ("held object", "base"),
        ("gripper", "fixed object"),
        ("wrist", "obstacle 0"),
        ("forearm", "obstacle 0"),
        ("forearm", "floor"),
    ],
    ids=" on ".join,
)
def test_each_kind_of_contact_is_reported_by_name(scene, gazebo, names):
    geometry, rng = Geometry(scene), np.random.default_rng(0)
    poses = rng.uniform(-1, 1, (300_000, 7)) * scene.robot.arm.limits * 0.95
    nearest = geometry.nearest(poses)
    wanted = [pair for pair in np.unique(nearest.pairs) if geometry.pair_names(pair) == names]
    candidates = poses[np.isin(nearest.pairs, wanted) & (nearest.clearances > 0.003) & (nearest.clearances < 0.02)]
    starts = np.repeat(candidates, 50, 0)
    ends = starts + rng.uniform(-0.05, 0.05, starts.shape)
    after = geometry.nearest(ends)
    chosen = np.flatnonzero(np.isin(after.pairs, wanted) & (after.clearances < -0.004))[0]
    assert reset(gazebo, starts[chosen]).contacts[0] == CLEAR
    assert geometry.pair_names(move(gazebo, ends[chosen]).contacts[0]) == names


def test_a_full_size_move_across_the_wire_collides_and_stops_there(scene, gazebo):
    start = scene.find_starts("train")[0]
    end = start + np.array([0, -0.4, 0, 0, 0, 0, 0])
    assert (Geometry(scene).nearest(np.array([start, end])).clearances > 0.01).all()
    reset(gazebo, start)
    result = move(gazebo, end)
    assert Geometry(scene).pair_names(result.contacts[0]) == ("held object", "fixed object")
    assert abs(result.joints[0, 1] - start[1]) < 0.2


def test_a_thousand_resets_leave_nothing_behind(scene, gazebo):
    starts, sizes, costs, collisions = scene.find_starts("validation"), [], set(), 0
    for count in range(1000):
        start = starts[count % 100]
        before, result = gazebo.steps, reset(gazebo, start)
        costs.add(gazebo.steps - before)
        assert result.contacts[0] == CLEAR
        np.testing.assert_allclose(result.joints[0], start, atol=0.001)
        if count % 20 == 0:
            collisions += move(gazebo, start + np.array([0, -0.3, 0, 0, 0, 0, 0])).contacts[0] != CLEAR
        elif count % 20 == 1:
            still = move(gazebo, start)
            assert still.contacts[0] == CLEAR
            np.testing.assert_allclose(still.joints[0], start, atol=1e-9)
        sizes.append(psutil.Process().memory_info().rss)
    assert collisions >= 30
    assert max(costs) <= 6  # steps of physics; `./run benchmark gazebo` has the times
    assert sizes[-1] - sizes[100] < 10e6


def test_one_seed_gives_the_same_alone_and_among_others_on_a_busy_machine():
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        alone = pool.submit(outcomes, 0).result()
        first, other, second = pool.map(outcomes, (0, 1, 0))
    assert first == second == alone != other
    assert 10 < sum(contact != CLEAR for contact, _ in alone) < 90


def test_a_ring_made_of_triangles_is_clear_on_its_peg_and_collides_when_pulled_across_it(tmp_path, monkeypatch):
    monkeypatch.setattr("arl_common.cache.CACHE", tmp_path / "a cache with spaces")
    scene = load_scene("ring_on_peg")
    (tmp_path / "ring.stl").write_bytes(stl_bytes(tube(scene.held.shapes[0].wire, 12, 1.0)))
    held = {"centre": scene.held.centre, "shapes": [{"mesh": {"file": str(tmp_path / "ring.stl")}}]}
    scene = Scene.parse(dict(scene) | {"held": held}, "")
    start = scene.find_starts("train")[0]
    for backend in ("kinematic", "gazebo"):
        with contextlib.closing(BACKENDS[backend].open(scene, 1, TaskSettings().speed)) as simulator:
            assert reset(simulator, start).contacts[0] == CLEAR
            contact = move(simulator, start + np.array([0, -0.3, 0, 0, 0, 0, 0])).contacts[0]
        assert Geometry(scene).contact_names(contact) == ("held object", "fixed object")


def test_a_probe_ends_at_gazebo_s_own_contact_and_the_retreat_leaves_it(scene, gazebo):
    geometry, start, world = Geometry(scene), scene.find_starts("train")[0], np.arange(1)
    reset(gazebo, start)
    result = gazebo.probe(world, start[None] + [0, -0.3, 0, 0, 0, 0, 0], np.zeros(1, bool))
    assert geometry.contact_names(result.contacts[0]) == ("held object", "fixed object")
    assert abs(geometry.between_objects(result.felt).clearances[0]) < 0.001
    assert geometry.between_objects(result.joints).clearances[0] > -0.002
    back = gazebo.retreat(world, start[None])
    assert back.contacts[0] == CLEAR
    np.testing.assert_allclose(back.joints[0], start, atol=1e-3)
