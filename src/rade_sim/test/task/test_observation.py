"""The observation's terms, against finite differences and against scenes in which the fixed object was moved."""

import itertools
import typing

import numpy as np
import pytest

from rade_sim.collision.geometry import Geometry
from rade_sim.scene.schema import Scene
from rade_sim.task.observation import OBSERVATIONS, Observer
from rade_sim.task.pose_error import displacements
from rade_sim.task.settings import TaskSettings


def by_name(observer, joints):
    names, widths = zip(*observer.layout, strict=True)
    return dict(zip(names, np.split(observer(joints), list(itertools.accumulate(widths))[:-1], axis=1), strict=True))


def test_the_setting_offers_exactly_the_observations_that_exist():
    assert set(typing.get_args(TaskSettings.model_fields["observation"].annotation)) == set(OBSERVATIONS)


def test_the_gradients_match_finite_differences(scene):
    geometry, joints = Geometry(scene), scene.find_starts("validation")
    terms = by_name(Observer(geometry, "relative"), joints)
    for joint, nudge in enumerate(1e-7 * np.eye(7)):
        nudged = (joints + nudge, joints - nudge)
        gaps = [geometry.nearest(q).clearances for q in nudged]
        apart = [np.linalg.norm(geometry.held_centres(q) - scene.fixed.centre, axis=1) for q in nudged]
        np.testing.assert_allclose(terms["gap_per_joint"][:, joint] / 3, np.subtract(*gaps) / 2e-7, atol=1e-4)
        np.testing.assert_allclose(terms["distance_per_joint"][:, joint] / 2, np.subtract(*apart) / 2e-7, atol=1e-4)


def test_a_believed_displacement_looks_like_a_scene_whose_fixed_object_was_moved(scene):
    joints = scene.find_starts("validation")[:3]
    believed = displacements(np.random.default_rng(0).uniform(-0.05, 0.05, (3, 6)), np.array(scene.fixed.centre))
    observations = Observer(Geometry(scene), "relative")(joints, believed)
    for row, transform in enumerate(believed):
        values = scene.model_dump()
        fixed = values["fixed"]
        fixed["centre"] = (transform @ [*fixed["centre"], 1]).tolist()
        for shape in fixed["shapes"]:
            shape["wire"]["points"] = [(transform @ [*point, 1]).tolist() for point in shape["wire"]["points"]]
        expected = Observer(Geometry(Scene(**values)), "relative")(joints)
        np.testing.assert_allclose(observations[row], expected[row], atol=1e-5)


@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_observations_have_their_size_and_stay_within_their_bounds(scene, kind):
    observer, limits = Observer(Geometry(scene), kind), scene.robot.arm.limits
    joints = np.random.default_rng(0).uniform(-1, 1, (2000, 7)) * limits
    observations, high = observer(joints), observer.bounds(limits)
    assert observations.shape == (2000, observer.size)
    assert observations.dtype == high.dtype == np.float32
    assert (np.abs(observations) <= high).all()
    np.testing.assert_array_equal(by_name(observer, joints)["joints"], joints.astype(np.float32))
