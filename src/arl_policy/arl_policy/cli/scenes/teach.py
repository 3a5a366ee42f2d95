"""`arl scene teach`: save the live arm's pose. It only listens to the arm."""

import json
import subprocess
import sys
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.inputs import read_yaml, user_path
from arl_common.optional import require
from arl_common.process import printable
from arl_policy.cli.scenes.editing import add_poses, own_scene_file
from rade_sim.planning.calibration import Poses
from rade_sim.robot.model import joint_columns
from rade_sim.scene.schema import load_scene
from rade_sim.task.entanglement import ENTANGLED, free_shares
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings

AT_REST = 0.001  # radians


def live_pose(topic: str | None, joints: list[str] | None) -> np.ndarray:
    """Return the angles of the one arm whose joint states can be heard."""
    require("graph")
    command = [sys.executable, "-m", "rade_sim.nodes.snapshot", *filter(None, [topic])]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise InputError(f"cannot listen: {done.stderr.strip().splitlines()[-1]}")
    heard, arms = json.loads(done.stdout), dict[str, np.ndarray]()
    for name, states in heard.items():
        named = [
            np.take(values, at)
            for names, values in states
            if len(values) == len(names) and (at := joint_columns(names, joints))
        ]
        arms |= {name: np.array(named)} if named else {}
    if len(arms) != 1:
        found = f"arms on {', '.join(arms)}; choose one with --topic" if arms else "no arm's joint states"
        raise InputError(
            f"heard {found}" + f"; name the joints on {', '.join(heard)} with --joints" * bool(heard and not arms)
        )
    [poses] = arms.values()
    if not np.ptp(poses, axis=0).max() <= AT_REST:
        raise InputError("the arm is not at rest")
    return np.array(poses[-1:])


def main(given: dict[str, Any]) -> None:
    """Add the pose to the scene's starts, or to a file for `arl scene calibrate`."""
    scene = load_scene(given["scene"])
    for flag, key in (("touch", "touches"), ("again", "starts")):
        if flag in given:
            path = user_path(given[flag]).resolve()
            count = len(getattr(Poses.parse(read_yaml(path) or {}, path), key)) if path.exists() else 0
            add_poses(path, {key: live_pose(given.get("topic"), given.get("joints"))})
            print(printable(f"Saved as {key}[{count}] of {path}."))
            return
    path, name, rules = (
        own_scene_file(given["scene"]),
        given.get("set", "train"),
        Rules(scene, TaskSettings.of_an_arm()),
    )
    pose = live_pose(given.get("topic"), given.get("joints")).round(4)
    if problem := rules.start_problem(pose):
        within_limits = (np.abs(pose) <= rules.limits).all()
        remedy = "correct or calibrate the scene" if within_limits else "turn that joint back"
        raise InputError(f"not saved: in the scene, at {pose[0].tolist()}, {problem[1]}; {remedy}")
    add_poses(path, {name: pose}, "starts")
    [share] = free_shares(scene, pose)
    print(printable(f"Saved as starts.{name}[{len(scene.starts.get(name, []))}]: {pose[0].tolist()}"))
    print(f"{share:.0%} of straight pulls free it" + ", so it is not really entangled" * bool(share >= ENTANGLED) + ".")
