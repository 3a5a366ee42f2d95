"""`arl scene learned`: write the scene as touch has found it."""

from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.inputs import user_path
from arl_common.process import printable
from arl_policy.evaluation.episodes import RESULTS_FILE
from arl_policy.runs.storage import read_json, reading
from rade_sim.planning.calibration import write_learned_scene
from rade_sim.scene.schema import load_scene


def main(given: dict[str, Any]) -> None:
    """Write the scene with the fixed object at the mean of the last guesses, and say how sure those were."""
    source = user_path(given["source"])
    if (source / RESULTS_FILE).exists() and (source / "scene.yaml").exists():
        scene = load_scene(source / "scene.yaml")
        with reading(source / RESULTS_FILE):
            notes = read_json(source / RESULTS_FILE).get("episodes", [])
    else:
        from arl_policy.bags.opening import read_and_score

        scored = read_and_score(given["source"], None, None, None)
        scene, notes = scored.rules.scene, [episode.notes for episode in scored.episodes]
    beliefs = [note["belief"] for note in notes if "belief" in note]
    if not beliefs:
        raise InputError(f"{source}: holds no attempt that went by touch")
    offset, spread = (np.array(beliefs[-1][name], float).reshape(6) for name in ("offset", "spread"))
    out = user_path(given.get("out") or f"{scene.name}-calibrated.yaml")
    print(*map(printable, write_learned_scene(out, scene, offset, spread)), sep="\n")
    print(printable(f"Wrote {out}, with the starts moved along. The obstacles are where they were."))
