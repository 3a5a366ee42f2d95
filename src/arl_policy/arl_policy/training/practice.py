"""Whether a run is learning: how its policy does, from time to time, in one fixed set of cases.

The training episodes do not tell, since their actions are sampled and the adversary makes them ever harder.
"""

import numpy as np

from arl_common.protocol import PROTAGONIST
from arl_common.rollout import rollout
from arl_common.seeding import generator
from arl_policy.learning.actor import Actor
from arl_policy.learning.networks import actor_network
from arl_policy.runs.settings import Settings
from arl_policy.worlds.scene import protagonist_scale
from rade_sim.backends.registry import KINEMATIC
from rade_sim.planning.way_out import WayOut
from rade_sim.scene.schema import Scene
from rade_sim.task.messages import SUCCESS
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings
from rade_sim.task.state import JOINT_COUNT, WorldState
from rade_sim.task.turns import Turns

CASES = 200
EVERY, LOOK_BACK = 0.04, 0.25  # shares of the budget: between two checks, and to the one that a check is compared with
CLEAR_GAIN, GOOD = 0.03, 0.9  # success rates


class Practice:
    """Plays cases like those of training with the policy's mean action. It changes nothing in the run."""

    def __init__(self, scene: Scene, settings: Settings, way: WayOut | None) -> None:
        simulated = TaskSettings(**settings.task_values() | {"backend": KINEMATIC.name, "shield": False})
        rules, rng = Rules(scene, simulated), generator(0, "practice")
        starts = way.starts(CASES, rng) if way else rng.choice(scene.find_starts("train"), CASES)
        self._cases = rules.conditions.draw(WorldState.at(starts), rng).rows()
        network = actor_network(rules.observer.size, JOINT_COUNT, settings.hidden)
        self._actor = Actor(PROTAGONIST, network, protagonist_scale(rules), 0, sampled=False)
        self._turns = Turns(Monitor(rules, KINEMATIC.open(scene, CASES), CASES), [self._actor], 0)
        self._checks: list[tuple[float, float]] = []  # progress and success

    def success(self, weights: np.ndarray) -> float:
        """Return the share of the cases that an actor with these weights frees."""
        self._actor.set_weights(weights)
        steps = rollout(self._turns, 0, PROTAGONIST, self._cases)
        return sum(int((step.outcomes == SUCCESS).sum()) for step in steps) / CASES

    def remark(self, progress: float, weights: np.ndarray) -> str:
        """Say how the policy does at this share of the budget. It is played again only if that has grown enough."""
        if not self._checks or progress >= min(self._checks[-1][0] + EVERY, 1) > self._checks[-1][0]:
            self._checks.append((progress, self.success(weights)))
        return trend(self._checks)


def trend(checks: list[tuple[float, float]]) -> str:
    """Say what the last of the `checks` found, and whether that is a gain. Each is a progress and a success rate."""
    progress, now = checks[-1]
    earlier = [success for at, success in checks if at <= progress - LOOK_BACK]
    before = earlier[-1] if earlier else checks[0][1]
    found = f"frees {now:.0%} of {CASES} practice cases"
    if now >= before + CLEAR_GAIN:
        return f"{found}, up from {before:.0%}"
    if now < GOOD and earlier:
        return f"{found}, and has not improved for a quarter of the run"
    return found
