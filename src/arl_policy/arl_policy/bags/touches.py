"""The turns of a recording that went by touch, where nobody knew the fixed object's pose.

The joint states cannot show whether the two objects touched, so the recorded touches and beliefs are taken as they are.
"""

from typing import NamedTuple

import numpy as np

from arl_policy.bags.turns import Turn
from rade_sim.collision.geometry import CLEAR
from rade_sim.task.messages import GUESSES_SENT, PROBE, RETREAT
from rade_sim.task.rules import PathScore, Rules
from rade_sim.task.state import WorldState


class Learned(NamedTuple):
    """What was known of the fixed object at each of a turn's n marks."""

    means: np.ndarray  # (n, 6) offsets
    spreads: np.ndarray  # (n, 6)
    guesses: np.ndarray  # (n, GUESSES_SENT, 6)


def went_by_touch(rules: Rules, turn: Turn) -> bool:
    """Tell whether the turn did, and has the graph's messages to show it."""
    return rules.settings.feels and bool(turn.exchanges)


def touches_of(turn: Turn) -> list[int]:
    """Return the indices of the marks at which a touch brought the arm to rest, and from which it retreated."""
    return [k for k, after in enumerate(turn.exchanges[1 : len(turn.marks)]) if after.move.kind == RETREAT]


def learned_in(rules: Rules, turn: Turn) -> Learned:
    """Return the beliefs of a turn. Where none was recorded, the last one holds; before the first, the first."""
    touches = touches_of(turn)
    recorded = {
        k: (WorldState.from_rows(said.world_states[None]).believed_offset[0], said.spreads, said.guesses.reshape(-1, 6))
        for k, (*_, said) in enumerate(turn.exchanges)
        if k and k not in touches and said and len(said.spreads)
    }
    unknown = (turn.believed, rules.doubt[0] / 3**0.5, np.tile(turn.believed, (GUESSES_SENT, 1)))
    beliefs = [next(iter(recorded.values()), unknown)]
    for k in range(1, len(turn.marks)):
        beliefs.append(recorded.get(k, beliefs[-1]))
    return Learned(*map(np.array, zip(*beliefs, strict=True)))


def score_steps(
    rules: Rules, turn: Turn, waypoints: np.ndarray, contacts: np.ndarray, deltas: np.ndarray, refused: np.ndarray
) -> PathScore:
    """Judge a turn's moves as `Rules.score_path` does. A move that touched and its retreat are one step."""
    touches, learned = touches_of(turn), learned_in(rules, turn)
    ends = np.array([k for k in range(1, len(waypoints)) if k not in touches], int)  # the marks at which steps end
    firsts = np.append(0, ends)[:-1]  # the index of each step's first move
    moves = [turn.exchanges[k + 1] for k in firsts]
    marks = np.append(0, ends)
    score = rules.score_path(
        waypoints[marks],
        np.where(contacts[firsts] == CLEAR, contacts[ends - 1], contacts[firsts]),
        np.array([max(0.0, move.result.clearances[0]) for move in moves]),
        fixed_centre=rules.fixed_centre + turn.told[:3],
        deltas=deltas[firsts],
        refused=refused[firsts],
        numbers=ends,
        near=np.array([move.move.kind == PROBE for move in moves], bool),
        in_doubt=rules.may_not_be_free(waypoints[ends], learned.means[ends], learned.spreads[ends]),
    )
    return score._replace(moves=int(marks[score.moves]))
