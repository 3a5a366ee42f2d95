"""`arl scene starts`: fill up a scene's sets of starts."""

import shlex
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.process import printable
from arl_common.seeding import generator
from arl_common.terminal import progress_bar
from arl_policy.cli.scenes.editing import add_configurations, own_scene_file
from rade_sim.planning.free_space import FreeSpace
from rade_sim.planning.planners import OmplPlanner, choose_planner
from rade_sim.planning.starts import StartMaker
from rade_sim.scene.schema import load_scene
from rade_sim.task.entanglement import ENTANGLED, free_shares
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings

SETS = ("train", "test", "validation")
PLANNER_SECONDS = 10.0
MOST = 10_000


def main(given: dict[str, Any]) -> None:
    """Add starts until each set has its number. Those that it has are kept, and the training ones are the examples."""
    path = own_scene_file(given["scene"])
    scene = load_scene(path)
    if not (given["train"] >= 1 and given["seed"] >= 0 and all(0 <= given[name] <= MOST for name in SETS)):
        raise InputError(f"--train should be at least 1, --seed at least 0, and no set over {MOST:,}")
    sets = {name: np.array(scene.starts.get(name, [])).reshape(-1, 7) for name in (*SETS, *scene.starts)}
    maker = StartMaker(FreeSpace(scene), generator(given["seed"], "starts"))
    added: dict[str, np.ndarray] = {}
    with progress_bar("Finding examples", brief=True) as show:
        examples = sets["train"]
        if len(examples):
            Rules(scene, TaskSettings()).check_starts(examples, f"{path}: starts.train")
            shares = free_shares(scene, examples)
            free = np.flatnonzero(shares >= ENTANGLED)
            if len(free):
                k = free[0]
                raise InputError(
                    f"{path}: starts.train[{k}]: is not entangled, as {shares[k]:.0%} of straight pulls free it"
                )
        else:
            choose_planner("ompl")  # raises if it is not installed
            roots = maker.roots(given["train"], OmplPlanner(scene, PLANNER_SECONDS), show)
            sets["train"] = added["train"] = roots.round(4)
    for name in SETS:
        missing = given[name] - len(sets[name])
        if missing > 0:
            with progress_bar(f"Making {name} starts", brief=True) as show:
                made = maker.like(sets["train"], missing, np.vstack(list(sets.values())), show)
            sets[name] = np.vstack([sets[name], made])
            added[name] = np.vstack([added[name], made]) if name in added else made
    if added:
        add_configurations(path, added, "starts")
    print(", ".join(f"{name}: {len(sets[name])} starts ({len(added.get(name, ()))} new)" for name in SETS))
    print(printable(f"Next: arl scene check {shlex.quote(given['scene'])}"))
