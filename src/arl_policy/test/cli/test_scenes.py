"""`arl scene`, the packaged scenes, and which scenes a policy is accepted on."""

import json
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError
from arl_common.inputs import read_yaml, yaml_text
from arl_policy.cli.scenes import learned
from arl_policy.learning.networks import actor_network
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import load_actor, scene_differences
from arl_policy.runs.settings import resolve
from arl_policy.training.tasks import task_of
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.planning.calibration import Calibration, RecordedConfigurations, calibrated_scene
from rade_sim.scene.placement import moved
from rade_sim.scene.schema import PACKAGED, Scene, load_scene
from rade_sim.task.entanglement import free_shares
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings

TRUE = np.array([0.004, -0.003, 0.002, 0.01, -0.015, 0.02, 0.001, 0, -0.001, 0, 0, 0])


def displaced(scene, fixed=np.zeros(6), held=np.zeros(6)):  # noqa: B008
    parts = {"fixed": (scene.fixed, fixed), "held": (scene.held, held)}
    values = {
        name: moved(part, displacements(np.array([offset]), np.array(part.centre))[0])
        for name, (part, offset) in parts.items()
    }
    return Scene.parse(dict(scene) | values, "displaced")


@pytest.mark.parametrize("name", sorted(set(PACKAGED) - {"s_hook"}))
def test_a_packaged_scene_has_100_entangled_starts_that_training_never_sees(name):
    scene = load_scene(name)
    train, unseen = scene.find_starts("train"), np.vstack([scene.find_starts("test"), scene.find_starts("validation")])
    Rules(scene, TaskSettings()).check_starts(np.vstack([train, unseen]), name)
    assert (len(train), len(unseen)) == (4, 104)
    assert np.abs(unseen[:, None] - train).max(2).min() > 0.05
    assert free_shares(scene, np.vstack([train, unseen[::8]])).max() < 0.1


def test_no_straight_pull_and_no_constant_direction_takes_the_ring_off_the_peg():
    scene, rng = load_scene("ring_on_peg"), np.random.default_rng(0)
    geometry, starts = Geometry(scene), np.vstack(list(scene.starts.values()))
    assert not free_shares(scene, starts).any()
    poses = starts.repeat(400, 0)
    ways = 0.1 * rng.normal(size=poses.shape) * rng.random(poses.shape)
    while len(poses):
        clear = geometry.swept_check(poses, poses + ways).contacts == CLEAR
        poses, ways = (poses + ways)[clear], ways[clear]
        assert (
            np.linalg.norm(geometry.held_centres(poses) - scene.fixed.centre, axis=1) < scene.task.success_distance
        ).all()
        within = (np.abs(poses) < scene.robot.arm.limits).all(1)
        poses, ways = poses[within], ways[within]


def test_the_share_of_free_pulls_is_what_mujoco_finds_by_moving_the_world(scene):
    """With the table and the floor out of the way, as only the fixed object can be moved there."""
    scene = Scene.parse(dict(scene) | {"obstacles": [], "task": dict(scene.task) | {"success_distance": 0.2}}, "")
    pose, world, free = scene.find_starts("train")[1], MujocoWorld(scene, 0.0005), 0
    for way in Rotation.random(600, 0).apply([0, 0, 1]):
        free += not any(
            world.displace([*(-way * gone), 0, 0, 0]) or world.touches(pose) for gone in np.arange(0, 0.2, 0.004)
        )
    assert free_shares(scene, pose[None])[0] == pytest.approx(free / 600, abs=0.025)
    assert free > 10


def test_starts_are_made_from_one_taught_example_and_the_files_comments_stay(arl, tmp_path, scene):
    text = PACKAGED["s_hook"].read_text().split("    - [-0.1391, 0.2575, 0.0, -1.211, 0.0, 1.6731, 1.4317]")[0]
    (tmp_path / "my scene.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    arl("scene", "starts", "my scene.yaml", "--validation", 12)
    made = load_scene(tmp_path / "my scene.yaml")
    assert "# wrist centre to flange" in (tmp_path / "my scene.yaml").read_text()
    assert (made.identity, made.starts["train"][0]) == (scene.identity, scene.starts["train"][0])
    starts = np.vstack(list(made.starts.values()))
    assert np.sort(np.abs(starts[:, None] - starts).max(2), axis=1)[:, 1].min() > 0.05
    assert np.ptp(starts, axis=0).min() > 0.2
    assert min(map(MujocoWorld(made, 0.02).gap, starts)) > 0.005
    checked = arl("scene", "check", "my scene.yaml")
    assert "12 of 12" in checked.stdout
    assert "leaked" not in checked.stderr
    assert (tmp_path / "my scene-starts.html").read_text().count("data:image/png") == len(starts) == 20
    assert "(0 new)" in arl("scene", "starts", "my scene.yaml", "--validation", 12).stdout
    assert "is packaged" in arl("scene", "starts", "s_hook", status=2).stderr


def test_check_names_what_is_wrong_with_each_start(tmp_path, scene, monkeypatch, capsys):
    from arl_policy.cli.scenes import check

    good = scene.find_starts("train")[0]
    starts = [
        good + 0.01 * np.eye(7)[6],
        good - [0, 0.08, 0, 0, 0, 0, 0],
        [0, 0, 0, -1.2, 0, 1.9, 0],
        [*good[:6], 3.05],
    ]
    values = scene.packed() | {
        "name": "<b>x</b>",
        "starts": {"train": [good.tolist()], "<i>": np.array(starts).tolist()},
    }
    ring = values["held"]["shapes"][0]["wire"]["points"]

    def problems(**given):
        (tmp_path / "s.yaml").write_text(yaml_text(values))
        assert check.main({"scene": str(tmp_path / "s.yaml"), "out": tmp_path / "s.html", "json": True, **given}) == 1
        return ["; ".join(start["problems"]) for start in json.loads(capsys.readouterr().out)["starts"]]

    monkeypatch.setattr(check, "PLANNER_SECONDS", 600)
    found = problems()
    assert found[0] == ""
    for text, words in zip(
        found[1:], ("within 0.05 rad", "touches", "not entangled", "A7 is beyond its limit"), strict=True
    ):
        assert words in text
    assert "<i>" not in (page := (tmp_path / "s.html").read_text())
    assert "<b>" not in page
    ring.append(ring[9])  # the hook's lower loop, closed
    monkeypatch.setattr(check, "PLANNER_SECONDS", 1)
    assert problems(starts="train")[0].startswith("not escapable")


def touches(truth, count):
    """Poses of a world that is not the scene's, at which MuJoCo finds the objects just touching."""
    world, rng, found = MujocoWorld(truth, 0.05), np.random.default_rng(0), []
    while len(found) < count:
        clear = rng.choice(truth.find_starts("validation"))
        way, share = rng.normal(size=7) * 0.002, 0.0
        while share < 100 and world.gap(clear + share * way) > 1e-5:
            share += min(1, world.gap(clear + share * way) / 0.01)
        if (
            0 < share < 100
            and "object" in Geometry(truth).pair_names(Geometry(truth).nearest((clear + share * way)[None]).pairs[0])[0]
        ):
            found.append((clear + share * way).tolist())
    return found


def test_touches_find_the_true_pose_and_the_policy_is_accepted_on_the_new_scene(arl, tmp_path, scene, trained):
    truth = displaced(scene, TRUE[:6] / 2, TRUE[6:] / 2)
    poses = touches(truth, 24)
    (tmp_path / "poses.yaml").write_text(yaml_text({"touches": poses[:16]}))
    assert "Residual: 0.0" in arl("scene", "calibrate", "s_hook", "poses.yaml").stdout
    fitted = load_scene(tmp_path / "s_hook-calibrated.yaml")
    before, after = (np.abs(list(map(MujocoWorld(world, 0.05).gap, poses[16:]))) for world in (scene, fitted))
    assert after.max() < 0.0005 < before.mean()
    gaps = [list(map(MujocoWorld(world, 0.05).gap, world.find_starts("train"))) for world in (scene, fitted)]
    np.testing.assert_allclose(*gaps, atol=0.0002)
    assert "4 of 4" in arl("eval", trained, "--scene", "s_hook-calibrated.yaml", "--starts", "test").stdout
    assert "exists" in arl("scene", "calibrate", "s_hook", "poses.yaml", status=2).stderr
    (tmp_path / "poses.yaml").write_text(yaml_text({"touches": [*poses, list(scene.starts["train"][0])]}))
    assert "misses by" in arl("scene", "calibrate", "s_hook", "poses.yaml", "--out", "b.yaml", status=2).stderr
    assert not (tmp_path / "b.yaml").exists()


def test_calibrate_writes_the_scene_and_names_the_starts_that_it_drops(tmp_path, scene, capsys):
    from arl_policy.cli.scenes import calibrate

    poses = Path(__file__).with_name("touches_19_mm_away.yaml")
    calibrate.main({"scene": "s_hook", "poses": poses, "out": tmp_path / "out.yaml"})
    fitted, printed = load_scene(tmp_path / "out.yaml"), capsys.readouterr().out
    named = re.findall(r"Dropped starts\.(\w+)\[(\d+)\] .* cannot reach", printed)
    assert 0 < len(named) < 10
    for name, old in scene.starts.items():
        kept = np.array([pose for k, pose in enumerate(old) if (name, str(k)) not in named])
        new = fitted.find_starts(name)
        Rules(fitted, TaskSettings.of_an_arm()).check_starts(new, name)
        gaps = Geometry(scene).between_objects(kept).clearances, Geometry(fitted).between_objects(new).clearances
        np.testing.assert_allclose(*gaps, atol=0.0003)
    assert (tmp_path / "out.yaml").read_text().count("# Dropped") == len(named)


def test_starts_that_move_into_an_obstacle_are_dropped_with_that_reason(scene):
    offsets = np.append([0, 0, -0.16], np.zeros(9))
    lowered, dropped = calibrated_scene(scene, offsets)
    assert any("touches the obstacle" in reason for reason in dropped.values())
    assert sum(map(len, lowered.starts.values())) + len(dropped) == 108
    world = MujocoWorld(lowered, 0.01)
    assert min(map(world.gap, np.vstack(list(lowered.starts.values())))) > 0


@pytest.mark.parametrize("name", ["s_hook", "clip_on_rail"])
def test_starts_taught_again_give_the_fixed_objects_pose(name):
    scene, offsets = load_scene(name), np.append(TRUE[:6], np.zeros(6))
    taught, _ = calibrated_scene(scene, offsets)
    np.testing.assert_allclose(
        *(Geometry(s).nearest(s.find_starts("train")).clearances for s in (scene, taught)), atol=0.0005
    )
    fit = Calibration(scene, RecordedConfigurations(starts=taught.starts["train"]), "").fit()
    assert fit.after.max() < fit.before.min() / 5
    np.testing.assert_allclose(fit.offsets[:2], TRUE[:2], atol=0.001)


@pytest.mark.parametrize("name", ["s_hook", "clip_on_rail"])
def test_a_policy_takes_any_scene_with_its_arm_and_objects_and_says_what_differs(tmp_path, name):
    run, scene = Run.create(resolve({"scene": name}), tmp_path / "run"), load_scene(name)
    task_of(run).save_policy(np.zeros(actor_network(36, 7, (128, 128)).size, np.float32))
    assert scene_differences(run.policy, scene) is None
    table = {"obstacles": [{"box": {"centre": [0.5, 0, 0.05], "size": [0.3, 0.4, 0.1]}}]}
    for other, words in [
        (displaced(scene, [0.06, 0.08, 0, 0, 0, 0.5]), r"fixed object has moved by 100\.0 mm and 28\.6 degrees\.$"),
        (displaced(scene, [0, 0.12, 0, 0, 0, 0]), r"beyond the range .* 100, 100 and 20 mm .* 30 degrees"),
        (displaced(scene, [0, 0, 0, 0.1, 0, 0]), r"5\.7 degrees\. The fixed object is beyond the range"),
        (displaced(scene, [0.003, 0, 0, 0, 0, 0], [0, 0, 0.003, 0, 0, 0]), r"; the grasp has moved by 3\.0 mm"),
        (Scene.parse(dict(scene) | table, ""), "the obstacles differ"),
        (Scene.parse(dict(scene) | {"robot": dict(scene.robot) | {"flange": 0.152}}, ""), r"robot\.flange differs"),
    ]:
        load_actor(run.policy, Rules(other, run.settings))
        assert re.search(words, scene_differences(run.policy, other))
    other_arm = {"iiwa7": "iiwa14", "iiwa14": "iiwa7"}[scene.robot.model]
    for changed, words in [
        ({"held": load_scene("ring_on_peg").held}, r"held\.shapes"),
        ({"robot": dict(scene.robot) | {"model": other_arm}}, f"not the {other_arm}"),
    ]:
        with pytest.raises(InputError, match=words):
            load_actor(run.policy, Rules(Scene.parse(dict(scene) | changed, ""), run.settings))


def test_a_stored_policy_keeps_its_one_place_in_eval_and_as_the_init_of_a_run(arl, tmp_path, trained, scene):
    calibrated_scene(scene, np.eye(12)[0] * 0.03)[0].save(tmp_path / "moved.yaml")
    done = arl("eval", trained, "--scene", "moved.yaml", "--json")
    assert "has moved by 30.0 mm" in done.stderr and "trained for, which is one place" in done.stderr
    assert json.loads(done.stdout)["summary"]["success"] > 0.9
    assert not resolve({"init": trained.with_name("resumable")}).placements


PUBLISHER = """
import json, sys, time, rclpy
from sensor_msgs.msg import JointState
rclpy.init()
publisher = rclpy.create_node("driver").create_publisher(JointState, sys.argv[1], 1)
print("ready", flush=True)
while True:
    publisher.publish(JointState(name=[f"lbr_A{k}" for k in range(7, 0, -1)], position=json.loads(sys.argv[2])[::-1]))
    time.sleep(0.02)
"""


def test_teach_saves_the_live_arms_pose(arl, tmp_path, scene):
    shutil.copy(PACKAGED["s_hook"], tmp_path / "s.yaml")
    topic, pose = f"/t{secrets.token_hex(4)}/joint_states", list(scene.starts["validation"][0])
    with subprocess.Popen([sys.executable, "-c", PUBLISHER, topic, json.dumps(pose)], stdout=subprocess.PIPE) as driver:
        try:
            driver.stdout.readline()
            assert "Saved as starts.train[4]" in arl("scene", "teach", "s.yaml", "--topic", topic).stdout
            arl("scene", "teach", "s.yaml", "--topic", topic, "--touch", "poses.yaml")
        finally:
            driver.kill()
    assert load_scene(tmp_path / "s.yaml").starts["train"] == [*scene.starts["train"], tuple(pose)]
    assert read_yaml(tmp_path / "poses.yaml") == {"touches": [pose]}


def test_teach_refuses_a_start_too_near_a_limit_for_an_arm_to_be_driven_there(tmp_path, scene, monkeypatch):
    from arl_policy.cli.scenes import teach

    path, limit = Path(shutil.copy(PACKAGED["s_hook"], tmp_path)), scene.robot.arm.driven_limits[6]
    pose = np.array([[0, 0.45, 0, -1.0, 0, 1.69, limit + 0.001]])
    monkeypatch.setattr(teach, "live_joints", lambda *_: pose)
    with pytest.raises(InputError, match=r"not saved: .* A7 is beyond its limit .* turn that joint back"):
        teach.main({"scene": str(path)})
    assert path.read_bytes() == PACKAGED["s_hook"].read_bytes()
    pose[0, 6] = limit - 0.001
    teach.main({"scene": str(path)})
    assert len(load_scene(path).starts["train"]) == 5


def test_the_scene_that_trials_have_learned_by_touch_is_written_with_how_sure_it_is(scene, tmp_path, capsys):
    scene.save(tmp_path / "scene.yaml")
    given = {"source": tmp_path, "out": tmp_path / "found.yaml"}
    (tmp_path / "trials.json").write_text(json.dumps({"format": 1, "episodes": [{"outcome": "success"}]}))
    with pytest.raises(InputError, match="holds no attempt that went by touch"):
        learned.main(given)
    beliefs = [{"offset": [shift, 0, 0.01, 0, 0, 0], "spread": [0.002, 0.004, 0.001, 0, 0, 0]} for shift in (0, 0.02)]
    episodes = [*({"belief": belief} for belief in beliefs), {"outcome": "aborted"}]
    (tmp_path / "trials.json").write_text(json.dumps({"format": 1, "episodes": episodes}))
    learned.main(given)
    assert "20.0 ± 2.0, 0.0 ± 4.0, 10.0 ± 1.0 mm" in capsys.readouterr().out
    found = load_scene(tmp_path / "found.yaml")
    assert found.fixed.centre == pytest.approx([0.52, 0, 0.276])
    before, after = (Geometry(own).between_objects(own.find_starts("train")).clearances for own in (scene, found))
    assert after == pytest.approx(before, abs=2e-4)
