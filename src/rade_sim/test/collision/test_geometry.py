"""Kinematics against published positions, and distances and the swept check against MuJoCo, densely sampled."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from benchmarks.mujoco_world import MujocoWorld
from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.collision.kernels.distance import _nearest_to_box
from rade_sim.collision.kernels.kinematics import HELD
from rade_sim.collision.kernels.vectors import nearest_on_segments
from rade_sim.scene.schema import Scene
from rade_sim.task.pose_error import displacements

QUARTER = np.pi / 2


def variant(scene, **changes):
    values = scene.model_dump()
    for path, value in changes.items():
        *parents, key = path.split("__")
        (values[parents[0]] if parents else values)[key] = value
    return Scene(**values)


@pytest.mark.parametrize(
    ("model", "joint", "tip"),
    [
        ("iiwa7", None, (0, 0, 1.266)),
        ("iiwa14", None, (0, 0, 1.306)),
        ("iiwa7", 1, (0.926, 0, 0.34)),
        ("iiwa14", 1, (0.946, 0, 0.36)),
        ("iiwa7", 3, (-0.526, 0, 0.74)),
        ("iiwa14", 3, (-0.526, 0, 0.78)),
    ],
)
def test_the_flange_is_where_the_vendor_description_puts_it(scene, model, joint, tip):
    geometry = Geometry(variant(scene, robot__model=model, held__centre=(0, 0, 0)))
    joints = QUARTER * (np.arange(7) == joint)
    np.testing.assert_allclose(geometry.held_centres(joints[None])[0], tip, atol=1e-12)


@pytest.mark.parametrize("model", ["iiwa7", "iiwa14"])
def test_kinematics_and_clearance_agree_with_mujoco(scene, model):
    scene = variant(scene, robot__model=model, held__centre=(0.02, -0.03, 0.26))
    geometry, world = Geometry(scene), MujocoWorld(scene, margin=0.3)
    joints = np.random.default_rng(0).uniform(-1, 1, (400, 7)) * scene.robot.arm.limits
    np.testing.assert_allclose(geometry.held_centres(joints), [world.position(q) for q in joints], atol=1e-9)
    ours, theirs = geometry.nearest(joints).clearances, np.array([world.gap(q) for q in joints])
    np.testing.assert_array_equal(ours > 0, theirs > 0)
    np.testing.assert_allclose(ours[ours > 0], theirs[ours > 0], atol=1e-6)


def moves(scene, kind, rng, count=250):
    geometry, limits = Geometry(scene), scene.robot.arm.limits
    if kind == "anywhere":  # near any contact at all, self-collisions included
        joints = rng.uniform(-1, 1, (count * 60, 7)) * limits
        clearances = geometry.nearest(joints).clearances
        starts = joints[(clearances > 0.002) & (clearances < 0.05)][:count]
    else:
        starts = rng.choice(scene.find_starts("validation"), count)
    sizes = rng.choice([0.02, 0.1, 0.4], (count, 1)) * (rng.random((count, 7)) < 0.7)
    return starts, np.clip(starts + sizes * rng.uniform(-1, 1, (count, 7)), -limits, limits)


CLUTTER = [
    {"box": {"centre": (-0.4, 0.2, 0.6), "size": (0.002, 0.5, 0.4)}},
    {"wire": {"radius": 0.001, "points": [(0.2, -0.6, 0), (0.2, -0.5, 1.2), (0.2, -0.5, 1.2), (-0.5, -0.3, 1.0)]}},
]


@pytest.mark.parametrize(
    ("kind", "changes", "error"),
    [
        ("hooked", {}, 0),
        ("hooked", {}, 0.002),
        ("anywhere", {}, 0),
        ("anywhere", {"robot__model": "iiwa7", "obstacles": CLUTTER}, 0.01),
    ],
    ids=["hooked", "hooked-displaced", "anywhere", "iiwa7-clutter"],
)
def test_the_swept_check_passes_no_collision_and_refuses_no_clear_move(scene, kind, changes, error):
    scene, rng = variant(scene, **changes), np.random.default_rng(1)
    geometry, world = Geometry(scene), MujocoWorld(scene, margin=0.01)
    starts, ends = moves(scene, kind, rng)
    offsets = rng.uniform(-error, error, (len(starts), 6)) * [1, 1, 1, 7, 7, 7]
    placed = displacements(offsets, np.array(scene.fixed.centre))
    sampled = []
    for start, end, offset in zip(starts, ends, offsets, strict=True):
        world.displace(offset)
        sampled.append(world.least_gap(start, end, spacing=0.0004))
    sampled, clear = np.array(sampled), geometry.swept_check(starts, ends, placed).contacts == CLEAR
    assert 0.15 < clear.mean() < 0.85
    assert not (clear & (sampled < 0)).any()
    assert clear[sampled >= 0.001].all()
    at_ends = np.minimum(*(geometry.nearest(joints, placed).clearances for joints in (starts, ends)))
    assert (geometry.swept_check(starts, ends, placed).clearances <= at_ends + 1e-12)[clear].all()
    exact = geometry.swept_check(starts, ends, placed, accuracy=0.0002).clearances
    np.testing.assert_allclose(np.minimum(exact, 0.01)[clear], sampled[clear], atol=0.0004)


def test_a_move_through_the_wire_collides_though_both_ends_are_clear(scene):
    geometry = Geometry(scene)
    start = scene.find_starts("train")[:1]
    end = start + np.array([0, -0.3, 0, 0, 0, 0, 0])
    assert (geometry.nearest(np.vstack([start, end])).clearances > 0.01).all()
    assert geometry.pair_names(geometry.swept_check(start, end).contacts[0]) == ("held object", "fixed object")


@pytest.mark.parametrize(
    ("start", "end", "names"),
    [
        ((1.5, 0.6, 0, -1.2, 0, 1.3, 0), (1.5, 1.2, 0, -1.2, 0, 0.7, 0), ("held object", "floor")),
        ((1.5, 1.3, 0, 0, 0, -1.5, 0), (1.5, 2.0, 0, 0, 0, -1.5, 0), ("forearm", "floor")),
    ],
)
def test_the_pair_that_touched_is_named(scene, start, end, names):
    geometry = Geometry(scene)
    contact = geometry.swept_check(np.array([start], float), np.array([end], float)).contacts[0]
    assert contact != CLEAR
    assert geometry.pair_names(contact) == names


def test_every_kind_of_contact_is_found_somewhere(scene):
    geometry = Geometry(scene)
    nearest = geometry.nearest(np.random.default_rng(0).uniform(-1, 1, (100_000, 7)) * scene.robot.arm.limits)
    found = {geometry.pair_names(pair) for pair in np.unique(nearest.pairs[nearest.clearances < 0])}
    movers = ("held object", "gripper", "wrist", "forearm")
    assert found >= {(mover, other) for mover in movers for other in ("fixed object", "obstacle 0", "floor")}
    assert ("held object", "base") in found


def test_a_non_finite_move_is_never_clear(scene):
    start = scene.find_starts("train")[:1]
    for bad in (np.nan, np.inf):
        for joint in range(7):
            assert Geometry(scene).swept_check(start, np.where(np.arange(7) == joint, bad, start)).contacts[0] != CLEAR


def regrasped(scene, grasp):
    """The scene whose held wires and centre are moved by a transform (3, 4) of the flange frame."""
    held = scene.held.model_dump()
    held["centre"] = (grasp @ [*held["centre"], 1]).tolist()
    for shape in held["shapes"]:
        shape["wire"]["points"] = [(grasp @ [*point, 1]).tolist() for point in shape["wire"]["points"]]
    return variant(scene, held=held)


@pytest.mark.parametrize(
    ("kind", "offset"),
    [("hooked", (0.002, -0.001, 0.001, 0.02, -0.03, 0.04)), ("anywhere", (0.3, -0.2, 0.1, 0.9, -0.5, 0.7))],
)
def test_a_grasp_acts_like_a_scene_whose_held_shapes_were_moved(scene, kind, offset):
    grasps = displacements(np.array([offset]), np.array(scene.held.centre))
    moved, geometry = regrasped(scene, grasps[0]), Geometry(scene)
    world = MujocoWorld(moved, margin=0.01)
    starts, ends = moves(moved, kind, np.random.default_rng(2), count=150)
    sampled = np.array([world.least_gap(start, end, spacing=0.0004) for start, end in zip(starts, ends, strict=True)])
    clear = geometry.swept_check(starts, ends, grasps=grasps).contacts == CLEAR
    assert (clear != (geometry.swept_check(starts, ends).contacts == CLEAR)).any()
    assert not (clear & (sampled < 0)).any()
    assert clear[sampled >= 0.001].all()

    centres, gaps = [world.position(q) for q in ends], np.array([world.gap(q) for q in ends])
    np.testing.assert_allclose(geometry.held_centres(ends, grasps=grasps), centres, atol=1e-9)
    np.testing.assert_allclose(geometry.frames(ends, grasps=grasps)[:, HELD] @ [*scene.held.centre, 1], centres)
    ours = geometry.nearest(ends, grasps=grasps).clearances
    np.testing.assert_allclose(ours.clip(0, 0.01), gaps.clip(0), atol=1e-6)
    between = geometry.between_objects(ends, grasps=grasps).clearances
    np.testing.assert_allclose(between, Geometry(moved).between_objects(ends).clearances, atol=1e-9)


def test_each_move_has_its_own_grasp_and_the_swept_check_allows_for_a_long_one(scene):
    """A bead on the last joint's axis hardly moves with that joint, until a grasp puts it far to one side."""
    bead = {"shapes": [{"wire": {"radius": 0.002, "points": [(0, 0, 0), (0, 0, 0.001)]}}]}
    geometry, rng = Geometry(variant(scene, held=bead, obstacles=CLUTTER)), np.random.default_rng(3)
    grasps = displacements(rng.uniform(-1, 1, (1500, 6)), np.zeros(3))
    starts = rng.uniform(-1, 1, (1500, 7))
    ends = starts + rng.uniform(-2, 2, (1500, 7)) * [0, 0, 0, 0, 1, 1, 1]
    swept = geometry.swept_check(starts, ends, accuracy=0.0002, grasps=grasps)
    sampled = np.min([geometry.nearest(q, grasps=grasps).clearances for q in np.linspace(starts, ends, 60)], axis=0)
    clear = swept.contacts == CLEAR
    assert 0.15 < clear.mean() < 0.85
    assert (sampled[clear] > 0).all()
    assert (swept.clearances <= sampled + 0.0002)[clear].all()
    for row in range(0, 1500, 100):
        alone = geometry.swept_check(starts[[row]], ends[[row]], accuracy=0.0002, grasps=grasps[[row]])
        assert alone.clearances[0] == swept.clearances[row]


def test_the_workspace_includes_its_boundary_and_nothing_beyond(scene):
    low, high = np.array(scene.task.workspace.min), np.array(scene.task.workspace.max)
    geometry = Geometry(scene)
    assert geometry.in_workspace(np.array([low, high, (low + high) / 2])).all()
    assert not geometry.in_workspace(np.vstack([low - 1e-9 * np.eye(3), high + 1e-9 * np.eye(3), low * np.nan])).any()


# Coarse coordinates make parallel, touching and zero-length segments common.
vectors = st.tuples(*[st.integers(-4, 4).map(lambda k: k / 4)] * 3)


def least(distance):
    return min(minimize_scalar(distance, bounds=(0, 1), options={"xatol": 1e-9}).fun, distance(0), distance(1))


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(vectors, vectors, vectors, vectors)
def test_segment_and_box_distances_match_a_numerical_search(a, u, b, v):
    def to_segment(s):
        offset = np.add(a, np.multiply(s, u)) - b
        return np.linalg.norm(offset - np.clip(offset @ v / max(np.dot(v, v), 1e-9), 0, 1) * np.array(v))

    def to_box(s):
        return np.linalg.norm(np.maximum(np.abs(np.add(a, np.multiply(s, u)) - b) - np.abs(v), 0))

    assert np.linalg.norm(np.subtract(*nearest_on_segments(a, u, b, v))) == pytest.approx(least(to_segment), abs=1e-6)
    half = tuple(map(abs, v))
    assert np.linalg.norm(np.subtract(*_nearest_to_box(a, u, b, half))) == pytest.approx(least(to_box), abs=1e-6)
