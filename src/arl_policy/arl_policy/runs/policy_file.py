"""The policy file: an actor's weights, and all that it takes to use them rightly."""

from pathlib import Path
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.protocol import PROTAGONIST
from arl_policy.learning.actor import Actor
from arl_policy.learning.networks import actor_network
from arl_policy.learning.worlds import Conversion
from arl_policy.runs.storage import FIRST_FORMAT, read_arrays, write_arrays
from arl_policy.worlds.scene import protagonist_scale
from rade_sim.robot.model import JOINT_NAMES
from rade_sim.scene.placement import compare, outline
from rade_sim.scene.schema import Scene
from rade_sim.task.pose_error import bounds
from rade_sim.task.rules import Rules
from rade_sim.task.settings import USUAL_ROTATION

POLICY_FILE = "policy.safetensors"
_BINDING = ("joint_names", "step", "observation_layout", "shortest_stride")


def scene_contract(rules: Rules) -> dict[str, Any]:
    """Return what a policy for `rules` is trained for."""
    contract = {
        "scene_name": rules.scene.name,
        "pose_error": rules.settings.pose_error,
        "joint_names": list(JOINT_NAMES),
        "step": rules.max_delta,
        "observation_layout": [list(feature) for feature in rules.observer.layout],
        "scene_identity": rules.scene.identity,
        "scene_outline": outline(rules.scene),
    }
    if rules.settings.pose_error_turn != USUAL_ROTATION:
        contract["pose_error_turn"] = rules.settings.pose_error_turn
    if rules.twists:
        contract["shortest_stride"] = rules.settings.shortest_stride
    if rules.settings.placements:
        contract["placements"] = [*rules.scene.placements.shift, rules.scene.placements.turn]
    if rules.settings.grasp_error:
        contract["grasp_error"] = rules.settings.grasp_error
    return contract


def write_policy(path: Path, weights: np.ndarray, hidden: tuple[int, ...], contract: dict[str, Any]) -> None:
    """Write the protagonist's flat weights, with what it was trained for."""
    write_arrays(path, {"weights": weights, "hidden": hidden, **contract}, FIRST_FORMAT)


def read_policy(
    path: Path, contract: dict[str, Any], sizes: tuple[int, int], scale: float | Conversion, seed: int, sampled: bool
) -> Actor:
    """Return the actor of a policy file, which must meet `contract`. `sizes` are its observation's and its action's."""
    stored = read_arrays(path)
    for name, value in contract.items():
        if stored.get(name) != value:
            raise InputError(f"{path}: was trained with {name} {stored.get(name)}, but here it is {value}")
    network = actor_network(*sizes, tuple(stored["hidden"]))
    if stored["weights"].shape != (network.size,) or not np.isfinite(stored["weights"]).all():
        raise InputError(f"{path}: damaged; its weights are not those of a {network.sizes} network")
    actor = Actor(PROTAGONIST, network, scale, seed, sampled)
    actor.set_weights(stored["weights"])
    return actor


def scene_differences(path: Path, scene: Scene) -> str | None:
    """Return a sentence on how a scene differs from the one that a policy was trained on, if it does.

    Raise an `InputError` unless they have the same arm and the same two objects.
    """
    stored = read_arrays(path)
    if stored.get("scene_identity") == scene.identity:
        return None
    try:
        if not stored.get("scene_outline"):
            raise InputError("its scene_identity differs")
        differences, offset = compare(stored["scene_outline"], scene)
    except InputError as reason:
        raise InputError(f"{path}: was trained on another scene: {reason}") from None
    if not differences:
        return None
    x, y, z, turn = stored.get("placements", (0, 0, 0, 0))
    error = bounds(stored["pose_error"] + 0.01, stored.get("pose_error_turn", USUAL_ROTATION))
    sentence = f"This is not the scene that the policy was trained on: {'; '.join(differences)}."
    if (np.abs(offset) <= np.array([x, y, z, 0, 0, turn]) + error).all():
        return sentence
    trained = "one place"
    if "placements" in stored:
        trained = f"{x * 1000:g}, {y * 1000:g} and {z * 1000:g} mm along x, y and z and {np.degrees(turn):.0f} degrees"
    return f"{sentence} The fixed object is beyond the range that the policy was trained for, which is {trained}."


def load_actor(path: Path, rules: Rules, seed: int = 0, sampled: bool = False) -> Actor:
    """Return the actor of a policy file, which must have been trained with the arm and the objects of `rules`."""
    scene_differences(path, rules.scene)
    offered = scene_contract(rules)
    contract = {name: offered.get(name) for name in _BINDING}
    return read_policy(path, contract, (rules.observer.size, len(JOINT_NAMES)), protagonist_scale(rules), seed, sampled)
