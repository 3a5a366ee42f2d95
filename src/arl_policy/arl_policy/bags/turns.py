"""Finding the protagonist's turns in a recording: by the graph's messages, or else by where the arm rests."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from arl_common.protocol import PROTAGONIST
from arl_policy.bags.joint_states import UNMOVED
from arl_policy.bags.recording import Exchange, Recording
from arl_policy.bags.rests import distinct
from arl_policy.evaluation.trial_table import AT_A_START, start_labels
from rade_sim.collision.geometry import CLEAR
from rade_sim.task.messages import RESET, RUNNING
from rade_sim.task.rules import Rules
from rade_sim.task.state import WorldState


@dataclass
class Turn:
    """One episode, as indices of joint states."""

    marks: list[int]  # where it begins, then where each move ends
    origin: int  # where the adversary set out before it; else where it begins
    exchanges: list[Exchange] = field(default_factory=list)  # one for each mark, if the graph was recorded
    whole: bool = True  # whether the bag shows what followed the last mark
    cause: str | None = None  # why it was aborted after the last mark
    rest: int = 0  # where the arm then came to rest
    travel: int | None = None  # where it set out for the origin, if the graph was recorded
    told: np.ndarray = field(default_factory=lambda: np.zeros(6))  # the fixed object's offset, as it was latched
    believed: np.ndarray = field(default_factory=lambda: np.zeros(6))  # the same, eased out of a light contact
    label: str | None = None  # of its start, if the recording gives one


def cut_at_breaks(turns: list[Turn], joints: np.ndarray, gaps: np.ndarray, jumps: np.ndarray) -> None:
    """End each turn before its first jump, or gap across which the arm moved. Both are the indices that one follows."""
    breaks = np.union1d(gaps[np.abs(joints[gaps + 1] - joints[gaps]).max(1) > UNMOVED], jumps)
    for turn in turns:
        earlier = breaks.searchsorted(turn.origin)
        if turn.travel is not None and earlier:
            turn.travel = max(turn.travel, int(breaks[earlier - 1]) + 1)
        within = breaks[breaks.searchsorted(turn.marks[0]) : breaks.searchsorted(max(turn.marks[-1], turn.rest))]
        if not len(within):
            continue
        if within[0] >= turn.marks[-1]:  # while it came to rest after a stop
            turn.rest = int(within[0])
            continue
        turn.marks = [mark for mark in turn.marks if mark <= within[0]]
        turn.exchanges = turn.exchanges[: len(turn.marks)]
        turn.whole = False
        turn.cause = None
        turn.rest = 0


def by_messages(recording: Recording, longest: float) -> Iterator[Turn]:
    """Give the turns that the graph's messages tell of. `longest` is how many seconds make a gap."""
    times = recording.times

    def index(exchange: Exchange) -> int | None:
        """Find the joint state that a result was made of."""
        if exchange.move is None or exchange.result is None:
            return None
        stamp = exchange.result.stamp
        after = int(times.searchsorted(stamp))
        neighbours = range(max(0, after - 1), min(len(times), after + 1))
        nearest = min(neighbours, key=lambda k: abs(times[k] - stamp))
        return nearest if abs(times[nearest] - stamp) < longest / 5 else None

    begins = [k for k, exchange in enumerate(recording.exchanges) if exchange.move and exchange.move.kind == RESET]
    origin = None
    travel: int | None = 0
    for first, end in itertools.pairwise([*begins, len(recording.exchanges)]):
        begin, *moves = recording.exchanges[first:end]
        mark = index(begin)
        if begin.move and not np.isfinite(begin.move.targets).all():
            travel = None  # a goal takes the arm where it is, and how it came there is another program's matter
        if not moves or mark is None or begin.result.fault:
            origin = None
            continue
        if any(exchange.move and exchange.move.role != PROTAGONIST for exchange in moves):
            origin = mark
            continue
        turn = Turn([mark], mark if origin is None else origin, [begin], end < len(recording.exchanges), travel=travel)
        origin = None
        state = WorldState.from_rows(getattr(begin.move, "world_states", begin.move.targets)[None])  # format 1 has none
        turn.told, turn.believed = state.true_offset[0], state.believed_offset[0]
        turn.label = recording.labels.get(begin.move.targets.tobytes())
        if recording.info and recording.info.settings.feels:  # a start then moves with the guesses after it is named
            turn.label = next((name for logged, name in reversed(recording.named) if logged <= begin.logged), None)
        for exchange in moves:
            if exchange.result and exchange.result.fault:
                turn.cause = exchange.result.fault
                turn.rest = index(exchange) or 0
                turn.whole = True
                break
            mark = index(exchange)
            if mark is None:
                turn.whole = False
                break
            turn.marks.append(mark)
            turn.exchanges.append(exchange)
        if not turn.cause:
            turn.cause = _cause_between_moves(recording, turn, end)
        travel = max(turn.marks[-1], turn.rest)
        yield turn


def _cause_between_moves(recording: Recording, turn: Turn, end: int) -> str | None:
    """Return why no move followed a turn's last, if the bag says. `end` is the index of the next turn's first exchange.

    A node that has died sends no fault, but the arm says why. Nor has a move that was never asked for any.
    """
    is_last = end == len(recording.exchanges)
    until = np.inf if is_last else recording.exchanges[end].logged
    causes = sorted(recording.interrupts + recording.stops if is_last else recording.interrupts)
    return next((cause for logged, cause in causes if turn.exchanges[-1].logged < logged < until), None)


def by_rests(recording: Recording, rules: Rules, rests: np.ndarray, jumps: np.ndarray, noise: float) -> Iterator[Turn]:
    """Take each departure from one of the scene's starts for a turn; if there is none, from where the bag begins."""
    marks = distinct(np.unique([0, *rests, *(jumps + 1), len(recording.times) - 1]), recording.joints, noise)
    begins = [k for k, label in enumerate(start_labels(rules.scene, recording.joints[marks])) if label]
    if not begins and rules.judge(recording.joints[:1].copy(), np.array([CLEAR]), rules.fixed_centre)[0][0] == RUNNING:
        begins = [0]
    retraced = False
    for first, end in itertools.pairwise([*begins, len(marks) - 1]):
        own = marks[first : end + 1].tolist()
        if end in begins and own[-1] - 1 in jumps:  # a simulation was reset to the next start, which is no move
            own = distinct(np.array([*own[:-1], own[-1] - 1]), recording.joints, noise).tolist()
        waypoints = recording.joints[own]
        # An arm that retraces its episodes leaves a start for good only to travel to another, or home.
        travels = retraced and np.abs(waypoints[-1] - waypoints[0]).max() > AT_A_START
        retraced = len(waypoints) > 2 and np.abs(waypoints - waypoints[::-1]).max() < AT_A_START
        if len(own) > 1 and not travels:
            yield Turn(own, own[0], whole=end in begins)
