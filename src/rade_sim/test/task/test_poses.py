"""Reported poses, and objects that rest on each other."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError
from rade_sim.collision.geometry import Geometry
from rade_sim.scene.schema import load_scene
from rade_sim.task.pose_error import displacements
from rade_sim.task.poses import offset_of, pose_of
from rade_sim.task.resting import eased


def test_a_markers_pose_moves_every_point_as_the_marker_has_moved():
    rng = np.random.default_rng(0)
    for _ in range(20):
        centre, point, usual, angles, position = rng.uniform(-1, 1, (5, 3))
        orientation = Rotation.from_quat(rng.normal(size=4))
        offset = offset_of(position, -orientation.as_quat(), centre, [*usual, *angles])
        in_marker = Rotation.from_euler("xyz", angles).inv().apply(point - usual)
        np.testing.assert_allclose(
            displacements(offset[None], centre)[0] @ [*point, 1], position + orientation.apply(in_marker)
        )
        again, quaternion = pose_of(offset, centre, [*usual, *angles])
        np.testing.assert_allclose([*again, abs(quaternion @ orientation.as_quat())], [*position, 1])
    assert not offset_of(centre, [0, 0, 0, 1], centre).any()


@pytest.mark.parametrize(
    ("position", "quaternion", "words"),
    [
        ([0.4, np.inf, 0.2], [0, 0, 0, 1], "not finite"),
        ([0.4, 0, 0.2], [0, 0, 0, 0], "length 0, not 1"),
        ([430, 80, 266], [0, 0, 0, 1], "must be in metres"),
        ([0.4, 0, 0.2], [0, 0, 1], "a position .* and a quaternion"),
    ],
)
def test_what_is_no_pose_is_named(position, quaternion, words):
    with pytest.raises(InputError, match=words):
        offset_of(position, quaternion, np.zeros(3))


@pytest.mark.parametrize("name", ["s_hook", "clip_on_rail"])
def test_a_light_overlap_is_eased_and_a_deep_one_refused_for_wires_and_meshes(name):
    geometry = Geometry(load_scene(name))
    for start in geometry.scene.find_starts("train"):
        assert not eased(geometry, start, np.zeros(6)).any()
        [gap], _, [(on_held, on_fixed)] = geometry.between_objects(start[None])
        towards = np.append(on_held - on_fixed, np.zeros(3)) / np.linalg.norm(on_held - on_fixed)
        for depth in (0, 0.0015):
            told = towards * (gap + depth)
            believed = eased(geometry, start, told)
            assert geometry.fixed_gaps(start[None], displacements(believed[None], geometry.fixed_centre)) > 0.001
            assert np.linalg.norm(believed - told) < depth + 0.0018
        with pytest.raises(InputError, match="overlaps the fixed object by more than the 2 mm"):
            eased(geometry, start, towards * (gap + 0.003))
