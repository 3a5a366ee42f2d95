"""The policy file: an actor's weights, and all that it takes to use them rightly."""

from pathlib import Path
from typing import Any

import numpy as np

from arl_policy.actor import Actor
from arl_policy.learning.networks import actor_network
from arl_policy.storage import read_arrays, write_arrays
from rade_sim.arms import JOINT_NAMES
from rade_sim.inputs import InputError
from rade_sim.messages import PROTAGONIST
from rade_sim.task import Rules

POLICY_FILE = "policy.safetensors"


def _contract(rules: Rules) -> dict[str, Any]:
    return {
        "joint_names": list(JOINT_NAMES),
        "step": rules.step,
        "observation_layout": [list(feature) for feature in rules.layout],
        "scene_identity": rules.scene.identity,
    }


def save_policy(path: Path, weights: np.ndarray, hidden: tuple[int, ...], rules: Rules) -> None:
    """Write the protagonist's flat weights, with what it was trained for."""
    trained_for = {"scene_name": rules.scene.name, "pose_error": rules.settings.pose_error, **_contract(rules)}
    write_arrays(path, {"weights": weights, "hidden": hidden, **trained_for})


def load_actor(path: Path, rules: Rules, seed: int = 0, sampled: bool = False) -> Actor:
    """Return the actor of a policy file, which must have been trained for `rules`."""
    stored = read_arrays(path)
    for name, value in _contract(rules).items():
        if stored.get(name) != value:
            raise InputError(f"{path}: was trained with {name} {stored.get(name)}, but here it is {value}")
    network = actor_network(rules.observation_size, len(JOINT_NAMES), tuple(stored["hidden"]))
    if stored["weights"].shape != (network.size,) or not np.isfinite(stored["weights"]).all():
        raise InputError(f"{path}: damaged; its weights are not those of a {network.sizes} network")
    actor = Actor(PROTAGONIST, network, rules.step, seed, sampled)
    actor.set_weights(stored["weights"])
    return actor
