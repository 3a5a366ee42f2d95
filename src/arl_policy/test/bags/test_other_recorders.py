"""Bags of joint states alone, as people record them. rosbags writes them from paths whose verdicts are known."""

import functools
import itertools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from arl_common.errors import InputError
from arl_policy.bags.recording import read_recording
from arl_policy.bags.scoring import score
from benchmarks.mujoco_world import MujocoWorld

STORE, KIND = get_typestore(Stores.ROS2_JAZZY), "sensor_msgs/msg/JointState"
NAMES, EPOCH = [f"iiwa_joint_{number}" for number in range(1, 8)], 1.7e9
TRIALS = json.loads((Path(__file__).parents[4] / "test" / "fixtures" / "trials" / "trials.json").read_text())
FREEING = np.array(TRIALS["episodes"][0]["path"])
START, LIFT = FREEING[0], np.array([0, -0.3, 0, 0, 0, 0, 0])
# Three trials from one start, each retraced: the hook is freed, is lifted through the ring, and is left in it.
PATHS = [FREEING, np.array([START, START + LIFT]), FREEING[:3]]
VERDICTS = [("test 0", "success", len(FREEING) - 1), ("test 0", "collision", 1), ("test 0", "unfinished", 4)]


class Message(NamedTuple):
    logged: float
    stamp: float
    names: list
    angles: np.ndarray


def follow(poses, rate=100, speed=0.4, rest=0.08):
    """Return the angles of minimum-jerk moves through `poses`, with this peak speed."""
    rows = [np.tile(poses[0], (rate // 2, 1))]
    for before, after in itertools.pairwise(poses):
        seconds = max(0.2, 1.875 * np.abs(after - before).max() / speed)
        x = np.minimum(np.arange(1, round((seconds + rest) * rate) + 1) / rate / seconds, 1)[:, None]
        rows.append(before + x**3 * (10 - 15 * x + 6 * x * x) * (after - before))
    return np.vstack([*rows, np.tile(poses[-1], (rate // 2, 1))])


def published(angles, rate=100):
    return [Message(EPOCH + k / rate, EPOCH + k / rate, NAMES, row) for k, row in enumerate(angles)]


@functools.cache
def clean(rate=100, **pace):
    poses = [START, *(pose for path in PATHS for pose in (*path[1:], *path[-2::-1]))]
    return published(follow(poses, rate, **pace), rate)


def write(path, messages, plugin=StoragePlugin.MCAP):
    types, empty = STORE.types, np.empty(0)
    with Writer(path / "bag", version=9, storage_plugin=plugin) as writer:
        connection = writer.add_connection("/joint_states", KIND, typestore=STORE)
        for logged, stamp, names, angles in messages:
            time = types["builtin_interfaces/msg/Time"](*divmod(round(stamp * 1e9), 10**9))
            state = types[KIND](types["std_msgs/msg/Header"](time, ""), names, np.array(angles, float), empty, empty)
            writer.write(connection, round(logged * 1e9), STORE.serialize_cdr(state, KIND))
    return path / "bag"


def verdicts(scored):
    return [(episode.notes["start"], episode.outcome, len(episode.path) - 1) for episode in scored.episodes]


def restamped(stamp):
    return lambda messages: [m._replace(stamp=stamp(m.stamp)) for m in messages]


def beside(names, angles, every=10, stamp=lambda stamp: stamp):
    """Add another publisher. `angles` are fixed, or follow from its message's number."""

    def add(messages):
        others = [
            Message(m.logged + 0.003, stamp(m.stamp + 0.003), names, angles(k) if callable(angles) else angles)
            for k, m in enumerate(messages[::every])
        ]
        return sorted(messages + others, key=lambda m: m.logged)

    return add


def noisy(messages, seed=0):
    rng = np.random.default_rng(seed)
    return [m._replace(angles=m.angles + rng.normal(0, 0.0003, len(m.angles))) for m in messages]


def spread(*parts, delay=0.0):
    return lambda messages: [
        Message(m.logged + k * 1e-4, m.stamp + k * delay, m.names[part], m.angles[part])
        for m in messages
        for k, part in enumerate(parts)
    ]


def in_bursts(messages):
    return [m._replace(logged=messages[k // 5 * 5].logged + 0.05 + k % 5 * 1e-5) for k, m in enumerate(messages)]


def recorded_by_the_stamps(messages):
    return [m._replace(logged=m.stamp) for m in messages]


def glitching(messages):
    return [m._replace(angles=m.angles + k / 200 * LIFT) if k in (100, 333) else m for k, m in enumerate(messages)]


from_zero, unstamped = restamped(lambda stamp: stamp - EPOCH), restamped(lambda stamp: 0)
tenths, halves = restamped(lambda stamp: (stamp + 1e-4) // 0.1 * 0.1), spread(slice(4), slice(4, 7))
gripper, zeros = beside(["finger_joint_1"], [0.02], stamp=lambda stamp: 0), beside(NAMES[::-1], np.zeros(7))
HABITS = {
    "clean": [],
    "simulated time from 0": [from_zero],
    "a slow simulation": [lambda messages: [m._replace(logged=EPOCH + 4 * (m.logged - EPOCH)) for m in messages]],
    "a clock that is heard late": [restamped(lambda stamp: 0 if stamp < EPOCH + 1 else stamp - EPOCH + 500)],
    "a clock that restarts": [restamped(lambda stamp: (stamp - EPOCH) % 7)],
    "no stamps, received in bursts": [unstamped, in_bursts],
    "one stamp": [restamped(lambda stamp: EPOCH)],
    "whole seconds": [restamped(int), in_bursts],
    "a coarse clock for the recorder too": [from_zero, tenths, recorded_by_the_stamps],
    "every message twice": [spread(slice(7), slice(7))],
    "out of order": [lambda messages: [messages[k ^ 1] for k in range(len(messages) // 2 * 2)]],
    "a message for each joint": [spread(*(slice(k, k + 1) for k in range(7)), delay=0.001)],
    "halves on two clocks": [halves, lambda ms: [m._replace(stamp=0) if len(m.names) == 3 else m for m in ms]],
    "a gripper": [gripper],
    "noise": [noisy],
    "noise, coarse simulated time, halves and a gripper": [noisy, from_zero, tenths, halves, gripper],
}
JUMPING = {
    "zeros": [zeros],
    "zeros as often, in the same order": [beside(NAMES, np.zeros(7), every=1)],
    "zeros on the wall clock": [from_zero, beside(NAMES, np.zeros(7), stamp=lambda stamp: stamp + EPOCH)],
    "the start, for ever": [beside(NAMES, START)],
    "two more publishers": [zeros, beside(NAMES, np.ones(7), every=7), noisy],
    "zeros beside halves, with noise and no stamps": [noisy, halves, zeros, unstamped],
    "two faulty messages": [glitching],
}


def test_mujoco_agrees_with_the_known_verdicts(scene):
    world = MujocoWorld(scene, 0.02)
    gaps = [min(world.least_gap(*move, 0.005) for move in itertools.pairwise(path)) for path in PATHS]
    assert [gap > 0 for gap in gaps] == [True, False, True]


@pytest.mark.parametrize("habit", HABITS | JUMPING)
def test_the_verdicts_are_those_of_the_clean_bag(tmp_path, scene, habit):
    messages, plugin = clean(), list(StoragePlugin)[list(HABITS | JUMPING).index(habit) % 2]
    for change in (HABITS | JUMPING)[habit]:
        messages = change(messages)
    scored = score(read_recording(write(tmp_path, messages, plugin)), scene)
    assert verdicts(scored) == VERDICTS
    assert scored.episodes[0].total_reward == pytest.approx(TRIALS["episodes"][0]["return"], abs=0.05)
    assert scored.episodes[0].clearance == pytest.approx(TRIALS["episodes"][0]["clearance"], abs=0.001)
    assert any("jumps that no arm can make" in flag for flag in scored.flags) == (habit in JUMPING)
    assert not any("no joint states" in flag for flag in scored.flags)


@pytest.mark.parametrize(
    ("rate", "speed", "rest"), [(10, 0.15, 0.3), (50, 0.03, 0), (100, 1.3, 0.05), (500, 0.6, 0.06)]
)
def test_noise_changes_no_verdict_at_any_pace(tmp_path, scene, rate, speed, rest):
    path = write(tmp_path, noisy(clean(rate, speed=speed, rest=rest)))
    assert verdicts(score(read_recording(path), scene)) == VERDICTS


def test_a_second_publisher_that_moves_is_refused_with_its_jumps(tmp_path, scene):
    path = write(tmp_path, beside(NAMES, lambda k: np.full(7, k / 100))(clean()))
    with pytest.raises(InputError, match=r"jumps that no arm can make: \d+, the first at .* second publisher"):
        score(read_recording(path), scene)


def test_a_hurried_simulation_needs_its_stamps(tmp_path, scene):
    hurried = [m._replace(logged=EPOCH + (m.logged - EPOCH) / 20) for m in clean()]
    assert verdicts(score(read_recording(write(tmp_path / "stamped", hurried)), scene)) == VERDICTS
    with pytest.raises(InputError, match="moves faster than any can"):
        score(read_recording(write(tmp_path, unstamped(hurried))), scene)


def test_two_arms_on_one_topic_are_told_apart_by_their_names(tmp_path, scene):
    path = write(tmp_path, beside([f"left_A{number}" for number in range(1, 8)], np.zeros(7))(clean()))
    with pytest.raises(InputError, match=r"iiwa_joint_7, left_A1, .* name the arm's seven with --joints"):
        read_recording(path)
    assert verdicts(score(read_recording(path, joints=NAMES), scene)) == VERDICTS


def test_a_reset_to_a_start_is_no_move_and_another_jump_cuts_its_episode(tmp_path, scene):
    parts = [FREEING, FREEING[:3], FREEING[:2], [START + LIFT], FREEING]
    scored = score(read_recording(write(tmp_path, published(np.vstack([*map(follow, parts)])))), scene)
    assert [verdict[1:] for verdict in verdicts(scored)] == [
        VERDICTS[0][1:],
        ("unfinished", 2),
        ("cut", 1),
        VERDICTS[0][1:],
    ]
    assert "jumps that no arm can make: 4, the first at" in scored.flags[-1]


@pytest.mark.parametrize("changes", [[], [tenths, recorded_by_the_stamps]])
def test_a_gap_in_some_joints_cuts_its_episode(tmp_path, scene, changes):
    messages = [m for m in halves(clean()) if len(m.names) == 4 or not 1 < m.stamp - EPOCH < 2]
    for change in changes:
        messages = change(messages)
    scored = score(read_recording(write(tmp_path, messages)), scene)
    assert [episode.outcome for episode in scored.episodes] == ["cut", "collision", "unfinished"]
