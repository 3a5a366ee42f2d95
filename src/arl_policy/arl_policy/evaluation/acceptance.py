"""Acceptance by measuring: a policy may move an arm only from where it mostly succeeds in simulation."""

from collections import Counter

import numpy as np

from arl_common.protocol import PROTAGONIST
from arl_common.rollout import Policy, rollout
from rade_sim.backends.registry import KINEMATIC
from rade_sim.task.messages import RUNNING, SUCCESS, Outcome
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings
from rade_sim.task.state import WorldState
from rade_sim.task.turns import Turns

LEAST_SUCCESS = 0.9
# Episodes are added in batches, until their share of successes is plainly above or below that, or all are played.
BATCHES = (30, 70, 100)
PLAINLY_ABOVE, PLAINLY_BELOW = 0.97, 0.7
_FAILURES = {
    Outcome.TIMEOUT: "ran out of moves",
    Outcome.COLLISION: "collided",
    Outcome.WORKSPACE: "left the workspace",
    Outcome.BLOCKED: "were blocked by the shield",
}


def refusal(rules: Rules, actor: Policy, joints: np.ndarray, believed: np.ndarray) -> str | None:
    """Simulate attempts from `joints` (7,), and say why the policy may not try if too few of them succeed.

    The fixed object is believed to be at the offset `believed` (6,). Each attempt has its own errors of pose and grasp,
    within those of the `rules`. The same question gets the same answer.
    """
    settings = rules.settings
    simulated = {"backend": KINEMATIC.name, "placements": False, "pose_error": settings.allowed_error}
    own = Rules(rules.scene, TaskSettings(**settings.task_values() | simulated))
    own.limits = rules.limits
    endings: Counter[Outcome] = Counter()
    for number, count in enumerate(BATCHES):
        turns = Turns(Monitor(own, KINEMATIC.open(own.scene, count), count), [actor], 0)
        offsets = np.tile(believed, (count, 1))
        states = WorldState(np.tile(joints, (count, 1)), offsets, offsets, np.zeros((count, 6)))
        for step in rollout(turns, number, PROTAGONIST, states.rows()):
            endings.update(map(Outcome, step.outcomes[step.outcomes != RUNNING]))
        share = endings[Outcome(SUCCESS)] / endings.total()
        if not PLAINLY_BELOW < share < PLAINLY_ABOVE:
            break
    if share >= LEAST_SUCCESS:
        return None
    failures = [f"{count} {_FAILURES[ending]}" for ending, count in endings.most_common() if ending != SUCCESS]
    return (
        f"the policy frees the object in only {endings[Outcome(SUCCESS)]} of {endings.total()} simulated attempts from"
        f" here, where {LEAST_SUCCESS:.0%} are needed: {', '.join(failures)}"
        f" (with {own.settings.pose_error:g} mm of pose error and {settings.grasp_error:g} mm of grasp error)"
    )
