"""Acceptance by measuring: a policy may move an arm only from where it mostly succeeds in simulation."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from arl_common.protocol import PROTAGONIST, Observations
from arl_common.rollout import Policy, rollout
from rade_sim.backends.registry import KINEMATIC
from rade_sim.task.belief import PoseBelief
from rade_sim.task.messages import RUNNING, SUCCESS, Outcome, Transitions
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.settings import AttemptSettings
from rade_sim.task.state import WorldState
from rade_sim.task.turns import Turns

LEAST_SUCCESS = 0.9
# Episodes are added in batches, until their share of successes is plainly above or below that, or all are played.
BATCHES, BATCHES_BY_TOUCH = (30, 70, 100), (30, 30)  # one by touch takes far longer
PLAINLY_ABOVE, PLAINLY_BELOW = 0.97, 0.7
_FAILURES = {
    Outcome.TIMEOUT: "ran out of moves",
    Outcome.COLLISION: "collided",
    Outcome.WORKSPACE: "left the workspace",
    Outcome.BLOCKED: "were blocked by the shield",
}


def refusal(
    rules: Rules, actor: Policy, joints: np.ndarray, believed: np.ndarray, belief: PoseBelief | None = None
) -> str | None:
    """Simulate attempts from `joints` (7,), and say why the policy may not try if too few of them succeed.

    The fixed object is believed to be at the offset `believed` (6,). Each attempt has its own errors of pose and grasp,
    within those of the `rules`. With touch, they are guesses of the `belief` that the attempt will begin with; by
    default, that is the whole doubt. The same question gets the same answer.
    """
    settings = rules.settings
    simulated = {"backend": KINEMATIC.name, "placements": False, "pose_error": settings.allowed_error}
    if settings.feels:
        simulated |= {"touch": True, "doubt": settings.doubt_mm, "grasp_error": rules.grasp_doubt}
    own = Rules(rules.scene, AttemptSettings(**settings.task_values() | simulated))
    own.limits = rules.limits
    if settings.feels:
        belief = belief or PoseBelief(own.geometry, believed, *own.doubt)
        belief = belief.copy()
        belief.cleared(joints)
        poses = belief.apart_at(joints)
        if not len(poses):
            return f"no pose of the fixed object within the doubt of {settings.doubt_mm:g} mm is clear of the arm"
    endings: Counter[Outcome] = Counter()
    for number, count in enumerate(BATCHES_BY_TOUCH if settings.feels else BATCHES):
        monitor = Monitor(own, KINEMATIC.open(own.scene, count), count)
        offsets = np.tile(believed, (count, 1))
        states = WorldState(np.tile(joints, (count, 1)), offsets, offsets, np.zeros((count, 6)))
        if settings.feels and belief:
            true, grasps = np.hsplit(poses[(endings.total() + np.arange(count)) % len(poses)], 2)
            steps = _by_touch(monitor, actor, number, states._replace(true_offset=true, grasp_offset=grasps), belief)
        else:
            steps = rollout(Turns(monitor, [actor], 0), number, PROTAGONIST, states.rows())
        for step in steps:
            endings.update(map(Outcome, step.outcomes[step.outcomes != RUNNING]))
        share = endings[Outcome(SUCCESS)] / endings.total()
        if not PLAINLY_BELOW < share < PLAINLY_ABOVE:
            break
    if share >= LEAST_SUCCESS:
        return None
    failures = [f"{count} {_FAILURES[ending]}" for ending, count in endings.most_common() if ending != SUCCESS]
    error = f"{settings.doubt_mm:g} mm of doubt" if settings.feels else f"{own.settings.pose_error:g} mm of pose error"
    return (
        f"the policy frees the object in only {endings[Outcome(SUCCESS)]} of {endings.total()} simulated attempts from"
        f" here, where {LEAST_SUCCESS:.0%} are needed: {', '.join(failures)}"
        f" (with {error} and {own.settings.grasp_error:g} mm of grasp error)"
    )


def _by_touch(
    monitor: Monitor, actor: Policy, episode: int, states: WorldState, belief: PoseBelief
) -> Iterator[Transitions]:
    """Give the steps of attempts from `states`, each of which begins with a copy of the `belief`."""
    worlds = np.arange(len(states.joints))
    monitor.begin(worlds, states)
    for feeler in monitor.feelers.values():
        feeler.belief = belief.copy()
    while len(worlds):
        step = monitor.step_by_touch(worlds, lambda seen, attempt: actor(Observations(seen, episode, attempt)))
        yield step
        worlds = worlds[step.running]
