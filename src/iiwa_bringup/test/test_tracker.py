"""Which live poses are fit to move an arm by, on an injected clock."""

import numpy as np
import pytest

from arl_common.errors import InputError
from iiwa_bringup.trials.tracker import Tracker
from rade_sim.task.pose_error import bounds

HERE, THERE = np.array([0.02, 0, 0, 0, 0, 0.3]), np.array([0.05, 0, 0, 0, 0, 0.3])


class Camera:
    def __init__(self):
        self.time = 0.0
        self.tracker = Tracker("the camera", bounds(5), 1.0, lambda: self.time)

    def report(self, offsets, period=0.05, age=0.0):
        """Return, after each of the reports, the steady offset or why there is none."""
        answers = []
        for offset in offsets:
            self.tracker.receive(offset, age)
            self.time += period
            answers.append(self.answer())
        return answers

    def answer(self):
        try:
            return self.tracker.steady()
        except InputError as problem:
            return str(problem)


def test_a_pose_serves_once_it_has_stood_and_until_it_is_stale():
    camera = Camera()
    assert camera.answer() == "the camera: no pose has come"
    assert (camera.report([HERE] * 10)[-1] == HERE).all()
    moved = camera.report([THERE] * 10)
    assert moved[0] == "the camera: the pose is not steady: it has jumped by 30.0 mm and 0.0 degrees"
    assert (moved[-1] == THERE).all()
    camera.time += 1
    assert "stale: it is 1.05 s old" in camera.answer()
    assert "stale" in camera.report([THERE] * 10, age=5)[-1]
    assert "in the future" in camera.report([THERE] * 10, age=-5)[-1]


@pytest.mark.parametrize("each", [1, 4, 20])
def test_a_pose_that_jumps_to_and_fro_never_serves(each):
    answers = Camera().report(([HERE] * each + [THERE] * each) * 6)
    assert all("jumped" in answer for answer in answers[2 * each :])


def test_a_pose_that_drifts_or_is_often_lost_does_not_serve():
    camera = Camera()
    drift = camera.report(HERE + np.outer(np.arange(100), [0.001, 0, 0, 0, 0, 0]))
    assert all("jumped" in answer for answer in drift[30:])
    for _ in range(10):
        camera.tracker.reject("the pose is not finite")
        assert all("not finite" in answer for answer in camera.report([HERE] * 3))


@pytest.mark.parametrize("turn", [0.3, np.pi])
def test_noise_and_its_outliers_are_averaged_out_even_at_half_a_turn(turn):
    offsets = np.array([0.02, 0, 0, 0, 0, turn]) + np.random.default_rng(0).uniform(-0.4, 0.4, (200, 6)) * bounds(5)
    offsets[offsets[:, 5] > np.pi, 3:] *= (
        1 - 2 * np.pi / np.linalg.norm(offsets[offsets[:, 5] > np.pi, 3:], axis=1)[:, None]
    )
    camera = Camera()
    latched = camera.report(offsets, period=0.005)[-1]
    assert (np.abs(np.abs(latched) - [0.02, 0, 0, 0, 0, turn]) < bounds(1)).all()
    assert camera.tracker.movement(latched) is None
    camera.report([latched + bounds(6) * [1, 0, 0, 0, 0, 0]])
    assert "has moved by 6.0 mm" in camera.tracker.movement(latched)
