"""Whether an attempt may begin from an arm's measured joints, with the fixed object where it is said to be."""

import numpy as np

from arl_common.errors import InputError
from arl_common.rollout import Policy
from arl_policy.evaluation.acceptance import refusal
from rade_sim.task.belief import PoseBelief
from rade_sim.task.resting import eased
from rade_sim.task.rules import Rules


def distance(rules: Rules, joints: np.ndarray, told: np.ndarray) -> float:
    """Return the centres' distance (m) at `joints` (7,), with the fixed one at the offset `told` (6,)."""
    return float(np.linalg.norm(rules.geometry.held_centres(joints[None]) - rules.fixed_centre - told[:3]))


def is_free(rules: Rules, joints: np.ndarray, told: np.ndarray) -> bool:
    """Tell whether the task is done already."""
    return distance(rules, joints, told) >= rules.scene.task.success_distance


def admit(
    rules: Rules, actor: Policy, joints: np.ndarray, told: np.ndarray, belief: PoseBelief | None = None
) -> np.ndarray:
    """Return the offset (6,) at which an attempt from `joints` (7,) is to believe the fixed object.

    That is `told` (6,), unless the objects are in light contact. Raise an `InputError` if no attempt may begin.
    With touch, they may overlap at the told pose by any amount, and `belief` is what has been learned so far.
    """
    geometry = rules.geometry
    within = np.abs(joints) <= rules.scene.robot.arm.path_limits  # false for a NaN too
    if not within.all():
        raise InputError(f"A{within.argmin() + 1} is within 1.5 degrees of its limit, or beyond")
    if not geometry.in_workspace(geometry.held_centres(joints[None]))[0]:
        raise InputError("the held centre is outside task.workspace")
    believed = told if rules.settings.feels else eased(geometry, joints, told)
    if reason := refusal(rules, actor, joints, believed, belief):
        raise InputError(reason)
    return believed
