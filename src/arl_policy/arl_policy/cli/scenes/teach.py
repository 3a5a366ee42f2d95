"""`arl scene teach`: save the live arm's joints. It only subscribes, and sends the arm nothing."""

import json
import subprocess
import sys
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.inputs import read_yaml, user_path
from arl_common.optional import require
from arl_common.process import printable
from arl_policy.cli.scenes.editing import add_configurations, own_scene_file
from rade_sim.planning.calibration import RecordedConfigurations
from rade_sim.robot.model import joint_columns
from rade_sim.scene.schema import load_scene
from rade_sim.task.entanglement import ENTANGLED, free_shares
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings

AT_REST = 0.001  # radians


def live_joints(topic: str | None, joint_names: list[str] | None) -> np.ndarray:
    """Return the joints (1, 7) of the one arm whose joint states are published. It must be at rest."""
    require("graph")
    command = [sys.executable, "-m", "rade_sim.nodes.snapshot"]
    if topic:
        command.append(topic)
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"cannot listen: {done.stderr.strip().splitlines()[-1]}")
    received = json.loads(done.stdout)
    arms: dict[str, list[np.ndarray]] = {}
    for source, states in received.items():
        for names, positions in states:
            if len(positions) == len(names) and (columns := joint_columns(names, joint_names)):
                arms.setdefault(source, []).append(np.take(positions, columns))
    if not arms:
        hint = f"; name the joints on {', '.join(received)} with --joints" if received else ""
        raise InputError(f"heard no arm's joint states{hint}")
    if len(arms) > 1:
        raise InputError(f"heard arms on {', '.join(arms)}; choose one with --topic")
    [samples] = arms.values()
    if not np.ptp(samples, axis=0).max() <= AT_REST:  # a NaN fails too
        raise InputError("the arm is not at rest")
    return np.array(samples[-1:])


def main(given: dict[str, Any]) -> None:
    """Add the arm's joints to the scene's starts, or to a file for `arl scene calibrate`."""
    scene = load_scene(given["scene"])
    for flag, key in (("touch", "touches"), ("again", "starts")):
        if flag in given:
            path = user_path(given[flag]).resolve()
            count = len(getattr(RecordedConfigurations.parse(read_yaml(path) or {}, path), key)) if path.exists() else 0
            add_configurations(path, {key: live_joints(given.get("topic"), given.get("joints"))})
            print(printable(f"Saved as {key}[{count}] of {path}."))
            return
    path = own_scene_file(given["scene"])
    name = given.get("set", "train")
    rules = Rules(scene, TaskSettings.of_an_arm())
    start = live_joints(given.get("topic"), given.get("joints")).round(4)
    if problem := rules.start_problem(start):
        within_limits = (np.abs(start) <= rules.limits).all()
        remedy = "correct or calibrate the scene" if within_limits else "turn that joint back"
        raise InputError(f"not saved: in the scene, at {start[0].tolist()}, {problem[1]}; {remedy}")
    add_configurations(path, {name: start}, "starts")
    [share] = free_shares(scene, start)
    print(printable(f"Saved as starts.{name}[{len(scene.starts.get(name, []))}]: {start[0].tolist()}"))
    remark = ", so it is not really entangled" if share >= ENTANGLED else ""
    print(f"{share:.0%} of straight pulls free it{remark}.")
