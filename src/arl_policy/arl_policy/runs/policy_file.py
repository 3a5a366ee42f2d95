"""The policy file: an actor's weights, and all that it takes to use them rightly."""

from pathlib import Path
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.protocol import PROTAGONIST
from arl_policy.learning.actor import Actor
from arl_policy.learning.networks import actor_network
from arl_policy.runs.storage import FIRST_FORMAT, read_arrays, write_arrays
from rade_sim.robot.model import JOINT_NAMES
from rade_sim.scene.placement import outline, violation
from rade_sim.task.rules import Rules
from rade_sim.task.settings import USUAL_ROTATION

POLICY_FILE = "policy.safetensors"
_BINDING = ("joint_names", "step", "observation_layout")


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
    return contract


def write_policy(path: Path, weights: np.ndarray, hidden: tuple[int, ...], contract: dict[str, Any]) -> None:
    """Write the protagonist's flat weights, with what it was trained for."""
    write_arrays(path, {"weights": weights, "hidden": hidden, **contract}, FIRST_FORMAT)


def read_policy(
    path: Path, contract: dict[str, Any], sizes: tuple[int, int], max_delta: float, seed: int, sampled: bool
) -> Actor:
    """Return the actor of a policy file, which must meet `contract`. `sizes` are its observation's and its action's."""
    stored = read_arrays(path)
    for name, value in contract.items():
        if stored.get(name) != value:
            raise InputError(f"{path}: was trained with {name} {stored.get(name)}, but here it is {value}")
    network = actor_network(*sizes, tuple(stored["hidden"]))
    if stored["weights"].shape != (network.size,) or not np.isfinite(stored["weights"]).all():
        raise InputError(f"{path}: damaged; its weights are not those of a {network.sizes} network")
    actor = Actor(PROTAGONIST, network, max_delta, seed, sampled)
    actor.set_weights(stored["weights"])
    return actor


def load_actor(path: Path, rules: Rules, seed: int = 0, sampled: bool = False) -> Actor:
    """Return the actor of a policy file, which must have been trained for `rules`.

    The scene may differ from the policy's own in the poses of the two objects, by up to its trained pose error.
    """
    stored = read_arrays(path)
    if stored.get("scene_identity") != rules.scene.identity:
        trained = stored.get("scene_outline")
        if trained:
            rotation = stored.get("pose_error_turn", USUAL_ROTATION)
            reason = violation(trained, rules.scene, stored["pose_error"], rotation)
        else:
            reason = "its scene_identity differs"
        if reason:
            raise InputError(f"{path}: was trained on another scene: {reason}")
    contract = {name: value for name, value in scene_contract(rules).items() if name in _BINDING}
    return read_policy(path, contract, (rules.observer.size, len(JOINT_NAMES)), rules.max_delta, seed, sampled)
