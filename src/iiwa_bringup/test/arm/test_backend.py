"""The arm node's core against the stand-in controller, on an injected clock."""

import itertools

import numpy as np
import pytest

from arl_common.errors import Aborted
from benchmarks.gazebo import move, reset
from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.scene.schema import Scene
from rade_sim.task.messages import Outcome
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.settings import FolderSettings
from rade_sim.task.state import WorldState

TWIST, INTO_THE_RING = np.array([0, 0, 0, 0, 0, 0, 0.4]), np.array([0, -0.3, 0, 0, 0, 0, 0])


@pytest.fixture
def ready(rig):
    """A rig whose arm is at the first start, confirmed."""

    def make(**options):
        made = rig(**options)
        reset(made.arm, made.starts[0])
        return made

    return make


@pytest.mark.parametrize("delay_cycles", [0, 200])
def test_a_move_is_over_only_when_the_measured_joints_have_arrived(ready, delay_cycles):
    rig = ready(delay_cycles=delay_cycles)
    for target in (rig.starts[0] + TWIST, rig.starts[0]):
        began = rig.time
        np.testing.assert_allclose(move(rig.arm, target).joints[0], target, atol=0.0005)
        assert rig.time - began > delay_cycles / 100 + 0.6


def test_an_arm_that_never_moves_is_stopped(ready):
    rig = ready(delay_cycles=10**6, speed=0.02)
    with pytest.raises(Aborted, match="more than 3 s behind"):
        move(rig.arm, rig.starts[0] + TWIST)
    assert rig.commands[-1][6] - rig.starts[0, 6] < 0.2


def test_it_retraces_and_then_plans_its_way_to_another_start(ready, least_gap):
    rig = ready()
    arm, starts = rig.arm, rig.starts
    detour = starts[0] + TWIST / 2 + [0.03, 0, 0, 0, 0, 0, 0]
    move(arm, starts[0] + TWIST / 2)
    reset(arm, move(arm, detour).joints[0])  # the hand-over, which moves nothing
    since = len(rig.commands) - 1
    np.testing.assert_allclose(reset(arm, starts[3]).joints[0], starts[3], atol=0.0005)
    way = np.array(rig.commands[since:])
    waypoints = (detour, starts[0] + TWIST / 2, starts[0], starts[3])
    visits = [np.flatnonzero(np.abs(way - waypoint).max(1) < 1e-9)[0] for waypoint in waypoints]
    assert visits == sorted(visits)
    assert least_gap(rig.commands) > 0.004


def bare(scene, model):
    """The scene's arm alone, high above the floor's reach, so that large moves are clear."""
    values = scene.packed() | {"obstacles": []}
    values["robot"]["model"] = model
    values["fixed"] = {"centre": [9, 0, 1], "shapes": [{"box": {"centre": [9, 0, 1], "size": [0.1] * 3}}]}
    values["task"] |= {"success_distance": 19, "max_moves": 10_000, "max_step": 3.1}
    values["task"]["workspace"] = {"min": [-2, -2, -2], "max": [2, 2, 2]}
    return Scene.unpack(values | {"starts": {"train": [[0.0] * 7]}}, model)


@pytest.mark.parametrize("pieces", [1, 10, 20, 30])
def test_if_no_more_pieces_come_the_arm_stops_on_the_line_within_half_a_second(scene, ready, pieces):
    rig = ready(scene=bare(scene, "iiwa7"))

    def die():
        if len(rig.pieces) == pieces:
            rig.send = rig.spin = None  # as after kill -9, nothing more is done
            raise SystemExit

    rig.each_step = die
    with pytest.raises((SystemExit, TypeError)):
        move(rig.arm, TWIST * 7)
    sent = rig.pieces[-1][0]
    while rig.time < sent + 1:
        rig.step()
    assert (np.array(rig.commands[-51:]) == rig.commands[-1]).all()
    assert not rig.commands[-1][:6].any()
    assert 0 < rig.commands[-1][6] < 2.8


def test_after_a_stall_it_lets_the_arm_stop_and_goes_on_without_a_jump(ready):
    rig, rng = ready(), np.random.default_rng(0)
    rig.each_step = lambda: [rig.step() for _ in range(rng.choice([0, 11, 39], p=[0.9, 0.05, 0.05]))]
    for target in (rig.starts[0] + TWIST, rig.starts[0]) * 5:
        np.testing.assert_allclose(move(rig.arm, target).joints[0], target, atol=0.0005)


def test_after_a_contact_nothing_retraces_until_a_fresh_way_out_is_confirmed(scene, ready):
    rig = ready(speed=0.2)
    move(rig.arm, rig.starts[0] + TWIST / 4)
    pieces = len(rig.pieces) + 3
    rig.each_step = lambda: len(rig.pieces) == pieces and setattr(rig.guards, "touched", ("fixed object", "gripper"))
    result = move(rig.arm, rig.starts[0] + TWIST)
    assert Geometry(scene).pair_names(result.contacts[0]) == ("gripper", "fixed object")
    assert result.joints[0, 6] - rig.starts[0, 6] < 0.2
    rig.confirms, pieces = False, len(rig.pieces)
    assert rig.for_seconds(5, lambda: reset(rig.arm, rig.starts[0]))[0] == "waiting"
    assert len(rig.pieces) == pieces
    rig.confirms = True
    result = reset(rig.arm, rig.starts[0])
    assert result.contacts[0] == CLEAR
    assert "along 1 swept lines" in rig.questions[-1]


def test_an_unattended_arm_names_what_it_has_waited_for(rig):
    rig = rig()
    rig.operator.attended, rig.silent = False, {"joints"}
    with pytest.raises(Aborted, match="waited 120 s for joint_states"):
        reset(rig.arm, rig.starts[0])
    assert not rig.pieces


def test_a_move_that_fails_the_swept_check_is_never_sent(scene, ready):
    rig = ready()
    monitor = Monitor(Rules(scene, FolderSettings(kind="trials", pose_error=0, step=0.4)), rig.arm, 1)
    monitor.begin(np.arange(1), WorldState.at(rig.starts[:1]))
    assert monitor.step_protagonist(np.arange(1), lambda *_: INTO_THE_RING[None]).outcomes == [Outcome.BLOCKED]
    for target, words in ((rig.starts[0] + INTO_THE_RING, "would touch"), (rig.starts[0] - 9 * TWIST, "joint limits")):
        with pytest.raises(Aborted, match=words):
            move(rig.arm, target)
        reset(rig.arm, rig.starts[0])
    assert (np.array(rig.commands) == rig.starts[0]).all()


def wild_actions(rng):
    """Huge, tiny and limit-seeking ones, those that are no numbers, and those of the wrong shape."""
    while True:
        heading = rng.choice([-1, 1], (1, 7)) * [1, 0, 1, 0, 1, 0, 1]
        yield from [heading * 1e308] * 8
        yield from (rng.normal(size=(1, 7)) * 10.0 ** rng.integers(-320, 300) for _ in range(8))
        for bad in (np.nan, np.inf, -np.inf):
            yield np.where(np.arange(7) == rng.integers(7), bad, heading)
        yield from (np.ones(shape) for shape in ((1, 6), (7,), (2, 7), (0, 7)))


@pytest.mark.parametrize("model", ["iiwa7", "iiwa14"])
def test_10000_wild_actions_breach_no_limit_and_no_move_is_sent_twice(scene, rig, model):
    """The stand-in asserts the limits at every tick."""
    rig, world, refused, extremes = rig(scene := bare(scene, model)), np.arange(1), 0, np.zeros(7)
    monitors = [
        Monitor(Rules(scene, FolderSettings(kind="trials", pose_error=0, step=step)), rig.arm, 1, rig.arm.halt)
        for step in (3.1, *[0.004] * 19)
    ]
    for number, action in enumerate(itertools.islice(wild_actions(np.random.default_rng(0)), 10_000)):
        if number % 23 == 0:
            monitor = monitors[number // 23 % len(monitors)]
            monitor.begin(world, WorldState.at(rig.commands[-1][None]))
        try:
            monitor.step_protagonist(world, lambda *_, action=action: action)
        except Aborted as cause:
            refused += "delta" in str(cause)
        extremes = np.maximum(extremes, np.abs(rig.commands[-1]))
    assert refused == 10_000 // 23 * 7 + 2
    np.testing.assert_allclose(np.degrees(extremes[::2]), [168, 168, 168, 173])
    sent = [
        (piece.begin + piece.times[-1], piece.positions[-1].tobytes())
        for _, piece in rig.pieces
        if piece.velocities.any()
    ]
    assert len(set(sent)) == len(sent)


def test_pause_rests_on_the_line_and_resume_finishes_the_move(ready):
    rig, held = ready(speed=0.3, delay_cycles=30), []
    began = rig.time

    def operate():
        if 0.5 < rig.time - began < 0.515:
            rig.operator.pause()
        if 1.5 < rig.time - began < 9:
            held.append((rig.operator.state, *rig.joints))
        if rig.time - began > 9:
            rig.operator.resume()

    rig.each_step = operate
    np.testing.assert_allclose(move(rig.arm, rig.starts[0] + TWIST).joints[0], rig.starts[0] + TWIST, atol=0.0005)
    [(state, *joints)] = set(held)
    assert state == "paused"
    assert 0.02 < joints[6] - rig.starts[0, 6] < 0.3
