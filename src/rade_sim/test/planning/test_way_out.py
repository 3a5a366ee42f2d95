"""Exploration, judged by what it must not read: where the loop of buzz_wire is along its wire."""

import itertools

import numpy as np
import pytest

from arl_common.errors import InputError
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.collision.geometry import Geometry
from rade_sim.planning.alpha_puzzle import alpha_puzzle
from rade_sim.planning.exploration import explore
from rade_sim.planning.way_out import WayOut
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.task.entanglement import free_shares


@pytest.fixture(scope="module")
def buzz_wire():
    return load_scene("buzz_wire")


@pytest.fixture(scope="module")
def way(buzz_wire):
    only_training = buzz_wire.with_starts({"train": buzz_wire.find_starts("train")})
    return WayOut(Geometry(only_training), explore(only_training, 1_500_000))


def centre_line(shape):
    pairs = itertools.pairwise(np.array(shape.wire.points))
    return np.vstack([np.linspace(a, b, 2 + int(np.linalg.norm(b - a) / 0.0005)) for a, b in pairs])


def wire_left(scene, joints):
    """The length of wire from the loop's centre to the free end, and how far that centre is from the wire."""
    line = centre_line(scene.fixed.shapes[0])
    along = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
    apart = np.linalg.norm(Geometry(scene).held_centres(joints)[:, None] - line, axis=2)
    return along[-1] - along[apart.argmin(1)], apart.min(1)


def test_the_way_follows_the_wire_and_starts_are_spread_along_all_of_it(buzz_wire, way):
    joints, to_exit, _ = way.roadmap
    entangled = np.flatnonzero(to_exit > 0)[::10]
    assert np.corrcoef(to_exit[entangled], wire_left(buzz_wire, joints[entangled])[0])[0, 1] > 0.95
    longest = wire_left(buzz_wire, buzz_wire.find_starts("train"))[0].max()
    starts = way.starts(1000, np.random.default_rng(0))
    left, apart = wire_left(buzz_wire, starts)
    assert np.histogram(left, 5, (0, longest))[0].min() > 80
    assert np.mean(apart < 0.03) > 0.95
    world = MujocoWorld(buzz_wire)
    assert not any(world.touches(start) for start in starts[:200])


def test_the_detour_and_the_straight_line_together_fall_along_the_wire(buzz_wire, way):
    starts, geometry = buzz_wire.find_starts("validation"), Geometry(buzz_wire)
    straight = -np.linalg.norm(geometry.held_centres(starts) - buzz_wire.fixed.centre, axis=1)
    left = wire_left(buzz_wire, starts)[0]
    assert np.corrcoef(straight, left)[0, 1] < 0.5
    assert np.corrcoef(straight + way.detours(starts), left)[0, 1] > 0.95


def test_a_loop_on_a_closed_wire_has_no_way_out(buzz_wire):
    wire = buzz_wire.fixed.shapes[0].wire
    closed = {"wire": {"radius": wire.radius, "points": [*wire.points, (*wire.points[-1][:2], 0.1)]}}
    scene = Scene.parse(dict(buzz_wire) | {"fixed": {"centre": buzz_wire.fixed.centre, "shapes": [closed]}}, "")
    with pytest.raises(InputError, match="found no way out from any training start in 150,000 clear random moves"):
        explore(scene, 150_000)


@pytest.mark.parametrize("gap", [0.006, 0.02])
def test_the_dial_of_the_alpha_puzzle_is_the_gap_between_each_nails_legs(gap):
    scene = alpha_puzzle(gap)
    for shape in (scene.held.shapes[0], scene.fixed.shapes[0]):
        points = np.array(shape.wire.points)
        first, last = np.linspace(*points[-15:-13], 400), np.linspace(*points[-2:], 400)
        apart = np.linalg.norm(first[:, None] - last, axis=2).min()
        assert apart - 2 * shape.wire.radius == pytest.approx(gap, abs=5e-5)
    [start] = starts = scene.find_starts("train")
    assert not MujocoWorld(scene).touches(start)
    assert free_shares(scene, starts) == 0


def test_the_packaged_puzzle_is_the_one_that_the_command_writes():
    assert load_scene("alpha_puzzle").identity == alpha_puzzle(0.02).identity
    with pytest.raises(InputError, match="gap: should be from 1 to 50 mm, but is nan"):
        alpha_puzzle(np.nan)
