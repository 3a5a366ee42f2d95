"""Reading and scoring bags in the forms that rosbag2 leaves them in. rosbags writes most of them, not our writer."""

import collections
import dataclasses
import functools
import json
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import zstandard
from PIL import Image
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer

from arl_common.errors import InputError
from arl_common.inputs import yaml_text
from arl_policy.bags.definitions import JOINT_STATE, STRING
from arl_policy.bags.recording import read_recording
from arl_policy.bags.scoring import compare_policy, score
from arl_policy.bags.writer import BagWriter
from arl_policy.runs.folder import Run
from arl_policy.runs.storage import read_arrays, write_arrays
from benchmarks.mujoco_world import MujocoWorld

TRIALS = Path(__file__).parents[4] / "test" / "fixtures" / "trials"  # four recorded trials, and their live scores
HOSTILE = "<script>alert(1)</script>|=cmd\x1b[2J"


@functools.cache
def stored_types():
    """The definitions of format 1, as the stored bag itself has them."""
    with AnyReader([TRIALS / "bag"]) as reader:
        return reader.typestore


@pytest.fixture(scope="module")
def messages():
    with Reader(TRIALS / "bag") as reader:
        return [
            (c.topic, c.msgtype, time, stored_types().deserialize_cdr(data, c.msgtype))
            for c, time, data in reader.messages()
        ]


def write(path, messages, plugin=StoragePlugin.MCAP, version=9, mode=None):
    writer, connections = Writer(path, version=version, storage_plugin=plugin), {}
    if mode:
        writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        for topic, kind, time, message in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=stored_types())
            writer.write(connections[topic], time, stored_types().serialize_cdr(message, kind))
    return path


def write_with_ours(path, messages):
    writer, channels = BagWriter(path), {}
    for number, (topic, kind, time, message) in enumerate(messages):
        channels[topic] = channels.get(topic) or writer.add_topic(topic, kind, stored_types())
        writer.write(channels[topic], time, bytes(stored_types().serialize_cdr(message, kind)))
        if number % 50 == 0:
            writer.flush()
    writer.close()


def scores(path, scene=None, **choice):
    scored = score(read_recording(path, **choice), scene)
    return [
        (e.notes["start"], e.outcome, e.total_reward, e.clearance, e.notes["disagreements"]) for e in scored.episodes
    ], scored.flags


def edited(messages, kind, edit):
    return [(topic, its, time, edit(message) if its == kind else message) for topic, its, time, message in messages]


@pytest.mark.parametrize(
    ("folder", "trials"), [(TRIALS, 4), (TRIALS.with_name("trials_format_2"), 2)], ids=["format 1", "format 2"]
)
def test_a_stored_bag_gives_its_live_scores_and_mujocos_clearance(arl, scene, folder, trials):
    result, live = (
        json.loads(arl("bag", "eval", folder, "--json").stdout),
        json.loads((folder / "trials.json").read_text()),
    )
    assert result["summary"]["successes"] == live["summary"]["successes"] == trials
    world = MujocoWorld(scene, 0.05)
    for ours, theirs in zip(result["episodes"], live["episodes"], strict=True):
        assert (ours["start"], ours["path"], ours["return"]) == (
            theirs["start"],
            theirs["path"],
            pytest.approx(theirs["return"]),
        )
        path = np.array(ours["path"])
        assert ours["clearance"] == pytest.approx(
            min(map(world.least_gap, path[:-1], path[1:], [0.001] * 99)), abs=0.0003
        )
    assert "The recording agrees with its joint states." in arl("bag", "eval", folder / "bag").stdout


@pytest.mark.parametrize("plugin", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
@pytest.mark.parametrize(
    "form", ["plain", "version 8", "file compressed", "message compressed", "bare", "no metadata", "split"]
)
def test_every_form_gives_the_same_scores(tmp_path, messages, plugin, form):
    mode = {"file compressed": CompressionMode.FILE, "message compressed": CompressionMode.MESSAGE}.get(form)
    path = write(tmp_path / "a bag", messages, plugin, 8 if form == "version 8" else 9, mode)
    [file] = set(path.iterdir()) - {path / "metadata.yaml"}
    if form == "split":  # into more than ten, whose names do not sort as their numbers do
        file.unlink()
        for number, part in enumerate(np.array_split(np.arange(len(messages)), 12)):
            piece = write(tmp_path / str(number), [messages[k] for k in part], plugin)
            next(piece.glob(f"*{file.suffix}")).rename(path / f"a bag_{number}{file.suffix}")
        listed = {"version": 5, "relative_file_paths": [f"a bag_{number}{file.suffix}" for number in range(12)]}
        (path / "metadata.yaml").write_text(yaml_text({"rosbag2_bagfile_information": listed}))
    if form == "no metadata":
        (path / "metadata.yaml").unlink()
    episodes, flags = scores(file if form == "bare" else path)
    assert episodes == scores(TRIALS)[0]
    assert bool(flags) == (form == "no metadata")


def as_another_driver(state):
    names = ["finger", *(f"iiwa_joint_{number}" for number in range(7, 0, -1))]
    return dataclasses.replace(
        state, name=names, position=np.append(0, state.position[::-1]), velocity=np.full(8, np.nan)
    )


def test_a_bag_of_joint_states_alone_is_scored_with_a_scene(tmp_path, messages, scene):
    states = [
        ("/lab/left/joint_states", *rest)
        for _, *rest in edited(messages, JOINT_STATE, as_another_driver)
        if rest[0] == JOINT_STATE
    ]
    path = write(tmp_path / "bare", states)
    with pytest.raises(InputError, match="no scene; give one with --scene"):
        scores(path)
    episodes, flags = scores(path, scene)
    assert "each departure from a start is an episode" in flags[0]
    for episode, (start, outcome, total, clearance, _) in zip(episodes, scores(TRIALS)[0], strict=True):
        assert episode[:4] == (start, outcome, pytest.approx(total, abs=0.001), pytest.approx(clearance, abs=1e-4))
    two = write(tmp_path / "two", [*states, *(("/right", *rest) for _, *rest in states)])
    with pytest.raises(InputError, match="has an arm's joints on /lab/left/joint_states, /right; choose one"):
        scores(two, scene)
    assert scores(two, scene, topic="right")[0] == episodes


def test_a_bag_with_nothing_usable_is_refused_with_its_topics(tmp_path, messages, arl):
    write(
        tmp_path / "chat", [(topic, *rest) for topic, *rest in messages if topic.endswith(("gripper/state", "markers"))]
    )
    refusal = arl("bag", "eval", "chat", "--scene", "s_hook", status=2).stderr
    assert "/arl/gripper/state (std_msgs/msg/String), /arl/markers (visualization_msgs/msg/MarkerArray)" in refusal
    (tmp_path / "noise.mcap").write_bytes(np.random.default_rng(0).bytes(5000))
    assert "cut or damaged" in arl("bag", "eval", "noise.mcap", status=2).stderr


def test_a_cut_bag_is_scored_as_far_as_it_is_whole(tmp_path, messages):
    write_with_ours(tmp_path / "cut", messages)
    sqlite = next(write(tmp_path / "sql", messages, StoragePlugin.SQLITE3).glob("*.db3"))
    whole, mcap = scores(TRIALS)[0], tmp_path / "cut" / "cut_0.mcap"
    for file, data in (
        (mcap, mcap.read_bytes()),
        (sqlite, sqlite.read_bytes()),
        (tmp_path / "z.mcap.zstd", zstandard.compress(mcap.read_bytes())),
    ):
        for share in (0.8, 0.63, 0.5):
            file.write_bytes(data[: int(len(data) * share)])
            episodes, flags = scores(file)
            counted = [episode for episode in episodes if episode[1] != "cut"]
            assert counted == whole[: len(counted)]
            assert any("cut or damaged" in flag for flag in flags)
        assert 0 < len(counted) < 4


def test_a_gap_cuts_only_its_own_episode(tmp_path, messages):
    turn = (scored := score(read_recording(TRIALS))).turns[1]
    lost = scored.recording.times[turn.marks[1]] + np.array([0.05, 0.6])
    kept = [
        m
        for m in messages
        if m[1] != JOINT_STATE or not lost[0] < m[3].header.stamp.sec + m[3].header.stamp.nanosec / 1e9 < lost[1]
    ]
    episodes, flags = scores(write(tmp_path / "gap", kept))
    assert [episode[1] for episode in episodes] == ["success", "cut", "success", "success"]
    assert "no joint states from" in flags[0]


def test_it_says_where_the_recording_disagrees_with_the_joint_states(tmp_path, messages):
    turn = (scored := score(read_recording(TRIALS))).turns[2]
    when = scored.recording.times[turn.marks[0] + 30]

    def bump(state):
        """As fast as an arm can, the hook goes to where the ring is, and back."""
        share = max(0, 1 - abs(state.header.stamp.sec + state.header.stamp.nanosec / 1e9 - when) / 0.25)
        return dataclasses.replace(state, position=state.position + np.array([0, -0.3, 0, 0, 0, 0, 0]) * share)

    episodes = score(read_recording(write(tmp_path / "bump", edited(messages, JOINT_STATE, bump)))).episodes
    assert [episode.outcome for episode in episodes] == ["success", "success", "collision", "success"]
    assert episodes[2].notes["disagreements"] == [
        "after move 1, A2 is 0.2400 rad from the angle in its result",
        "the recording says success, but the joint states show collision",
    ]
    assert episodes[2].notes["tracking_error"] > 0.2
    assert episodes[2].contact == ("held object", "fixed object")


@pytest.mark.parametrize("results_late", [False, True])
def test_a_move_of_no_length_in_format_1_is_a_refused_one(tmp_path, messages, results_late):
    moves, results = "arl_interfaces/msg/Moves", "arl_interfaces/msg/MoveResults"
    scored = score(read_recording(TRIALS))
    before, third = scored.turns[1].exchanges[2:4]

    def refuse(move):
        return dataclasses.replace(move, targets=before.result.joints) if move.step == third.move.step else move

    def stay(result):
        return dataclasses.replace(result, joints=before.result.joints, stamp=before.result.stamp)

    changed = edited(messages, moves, refuse)
    changed = edited(changed, results, lambda result: stay(result) if result.step == third.move.step else result)
    if results_late:  # a recorder keeps no order between topics
        changed.sort(key=lambda message: message[1] == results)
    episodes = score(read_recording(write(tmp_path / "refused", changed))).episodes
    assert [episode.outcome for episode in episodes] == ["success", "blocked", "success", "success"]
    np.testing.assert_array_equal(episodes[1].path, scored.episodes[1].path[:3])


def test_another_policy_is_replayed_on_the_recorded_poses(tmp_path, trained):
    scored = score(read_recording(TRIALS))
    assert compare_policy(scored, Run(trained))["differing"] == []
    shutil.copytree(trained, tmp_path / "other")
    stored = read_arrays(tmp_path / "other" / "policy.safetensors")
    stored["weights"][:] = 0
    stored["weights"][-13] = -9  # the bias of A2's mean: always straight up
    write_arrays(tmp_path / "other" / "policy.safetensors", stored)
    result, world = compare_policy(scored, Run(tmp_path / "other")), MujocoWorld(scored.rules.scene, 0.02)
    assert len(result["differing"]) == result["moves"] == sum(len(episode.path) - 1 for episode in scored.episodes)
    for move in result["differing"]:
        pose = scored.episodes[move["episode"]].path[move["move"] - 1]
        assert bool(move["contact"]) == (world.least_gap(pose, pose - 0.07 * np.eye(7)[1], 0.001) < 0.0001)
    assert 0 < sum(bool(move["contact"]) for move in result["differing"]) < result["moves"]


@pytest.fixture
def hostile(tmp_path, messages):
    def rename(text):
        if not text.data.startswith("{"):
            return text
        info = json.loads(text.data)
        info["scene"]["name"] = info["policy"]["run"] = HOSTILE
        info["scene"]["starts"] = {HOSTILE: info["scene"]["starts"]["test"], "train": info["scene"]["starts"]["train"]}
        return dataclasses.replace(text, data=json.dumps(info))

    return write(tmp_path / "<b>bag", edited(messages, STRING, rename))


def test_a_bags_text_stays_text_in_tables_and_reports(arl, tmp_path, hostile):
    printed = arl("bag", "eval", hostile).stdout
    assert "\x1b" not in printed
    assert printed.count("<script>alert(1)</script>|=cmd\\x1b[2J") == 7
    arl("report", hostile, TRIALS)
    page = (tmp_path / "report" / "report.html").read_text()
    assert "<script>" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;" in page
    assert "41.7 ± 17.3" in page
    assert "\\<script\\>alert(1)\\</script\\>\\|" in (tmp_path / "report" / "tables.md").read_text()


def test_an_animation_shows_both_objects_moving(arl, tmp_path, trained):
    assert "Nothing to show" in arl("view", trained, "--failures", "--gif", "none.gif").stdout
    for source in (trained, TRIALS):
        arl("view", source, "--starts", "test", "--episodes", 1, "--gif", "a.gif")
        with Image.open(tmp_path / "a.gif") as animation:
            first = np.array(animation.convert("RGB"), int)
            animation.seek(animation.n_frames - 1)
            last = np.array(animation.convert("RGB"), int)
        green, blue = ([(frame[..., k] > frame.sum(2) / 2) for frame in (first, last)] for k in (1, 2))
        assert np.count_nonzero(green[0] & green[1]) > 200  # the ring stays
        assert np.abs(np.argwhere(blue[0]).mean(0) - np.argwhere(blue[1]).mean(0)).max() > 20  # the hook leaves


def test_the_page_is_served_on_loopback_alone(hostile):
    import psutil

    command = [sys.executable, "-m", "arl_policy", "view", hostile, "--port", "18631"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[3].rstrip(";")
            assert b"<html" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()
            listening = [c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"]
        finally:
            server.send_signal(signal.SIGTERM)
    assert (listening, server.returncode) == (["127.0.0.1"], 0)


def test_rosbags_reads_what_our_writer_writes(tmp_path, messages):
    write_with_ours(tmp_path / "bag", sent := messages[:600])
    with AnyReader([tmp_path / "bag"]) as reader:  # it knows no type but from the definitions in the bag
        read = [(c.topic, time, repr(reader.deserialize(data, c.msgtype))) for c, time, data in reader.messages()]
        counts = {c.topic: c.msgcount for c in reader.connections}
        [states] = [c for c in reader.connections if c.msgtype == JOINT_STATE]
        assert (reader.start_time, reader.end_time) == (sent[0][2], sent[-1][2] + 1)
    assert sorted(read) == sorted((topic, time, repr(message)) for topic, _, time, message in sent)
    assert counts == collections.Counter(topic for topic, *_ in sent)
    # As Jazzy's own recorder writes it.
    assert states.digest == "RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e"


def test_a_reports_scene_is_only_for_bags_without_their_own(arl, tmp_path):
    arl("report", TRIALS, "--scene", "ring_on_peg")
    assert "in the scene s_hook" in (tmp_path / "report" / "report.html").read_text()
