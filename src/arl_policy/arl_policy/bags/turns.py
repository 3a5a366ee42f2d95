"""Finding the protagonist's turns in a recording: by the graph's messages, or else by where the arm rests."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from arl_policy.bags.recording import Recording, Step
from arl_policy.trial_table import AT_A_START, start_labels
from rade_sim.geometry import CLEAR
from rade_sim.messages import PROTAGONIST, RUNNING
from rade_sim.task import Rules

SHORTEST_GAP, GAP_PERIODS = 0.25, 10  # a gap in the joint states is longer than both: seconds, and usual periods
UNMOVED = 0.002  # radians across a gap that hides nothing
REST_SECONDS, REST_RADIANS = 0.04, 0.0002
_CHUNK = 100_000


@dataclass
class Turn:
    """One episode, as indices of joint states."""

    marks: list[int]  # where it begins, then where each move ends
    origin: int  # where the adversary set out before it; else where it begins
    steps: list[Step] = field(default_factory=list)  # one for each mark, if the graph was recorded
    whole: bool = True  # whether the bag shows what followed the last mark
    cause: str | None = None  # why it was aborted after the last mark
    rest: int = 0  # where the arm then came to rest


def gaps(recording: Recording) -> tuple[float, np.ndarray]:
    """Return how many seconds make a gap, and the indices of the joint states that one follows."""
    periods = np.diff(recording.times)
    longest = max(SHORTEST_GAP, GAP_PERIODS * float(np.median(periods))) if len(periods) else SHORTEST_GAP
    return longest, np.flatnonzero(periods > longest)


def find_turns(recording: Recording, rules: Rules) -> list[Turn]:
    """Return the turns, each cut short at the first gap across which the arm moved."""
    longest, holes = gaps(recording)
    holes = holes[np.abs(recording.joints[holes + 1] - recording.joints[holes]).max(1) > UNMOVED]
    turns = list(_by_messages(recording, longest) if recording.steps else _by_rests(recording, rules))
    for turn in turns:
        for hole in holes[holes.searchsorted(turn.marks[0]) : holes.searchsorted(turn.marks[-1])][:1]:
            turn.marks = [mark for mark in turn.marks if mark <= hole]
            turn.steps, turn.whole, turn.cause, turn.rest = turn.steps[: len(turn.marks)], False, None, 0
    return turns


def _by_messages(recording: Recording, longest: float) -> Iterator[Turn]:
    times = recording.times

    def index(step: Step) -> int | None:
        """Find the joint state that a result was made of."""
        if step.move is None or step.result is None:
            return None
        near = int(times.searchsorted(step.result.stamp))
        near = min(range(max(0, near - 1), min(len(times), near + 1)), key=lambda k: abs(times[k] - step.result.stamp))
        return near if abs(times[near] - step.result.stamp) < longest / 5 else None

    begins = [k for k, step in enumerate(recording.steps) if step.move and len(step.move.offsets)]
    origin = None
    for first, end in itertools.pairwise([*begins, len(recording.steps)]):
        begin, *moves = recording.steps[first:end]
        if not moves or (mark := index(begin)) is None or begin.result.fault:
            origin = None
            continue
        if any(step.move and step.move.role != PROTAGONIST for step in moves):
            origin = mark
            continue
        turn, origin = Turn([mark], mark if origin is None else origin, [begin], whole=end < len(recording.steps)), None
        for step in moves:
            if step.result and step.result.fault:
                turn.cause, turn.rest, turn.whole = step.result.fault, index(step) or 0, True
                break
            if (mark := index(step)) is None:
                turn.whole = False
                break
            turn.marks.append(mark)
            turn.steps.append(step)
        if end == len(recording.steps) and not turn.cause:  # a node that has died sends no fault, but the arm says why
            turn.cause = next((cause for logged, cause in recording.stops if logged > turn.steps[-1].logged), None)
        yield turn


def _rests(recording: Recording) -> np.ndarray:
    """Return the stillest joint state of each spell of rest, and the first and the last of all."""
    times, joints, count = recording.times, recording.joints, len(recording.times)
    span = min(count - 1, max(1, round(REST_SECONDS / np.median(np.diff(times[:_CHUNK]))))) if count > 1 else 0
    motion = np.empty(count - span)
    for first in range(0, len(motion), _CHUNK):
        window = joints[first : first + _CHUNK + span]
        motion[first : first + _CHUNK] = np.abs(window[span:] - window[: len(window) - span]).max(1)
    edges = np.flatnonzero(np.diff(motion < REST_RADIANS, prepend=False, append=False)).reshape(-1, 2)
    rests = [first + motion[first:end].argmin() + span // 2 for first, end in edges]
    marks = np.unique([0, *rests, count - 1])
    return marks[np.append(True, np.abs(np.diff(joints[marks], axis=0)).max(1, initial=0) > UNMOVED)]


def _by_rests(recording: Recording, rules: Rules) -> Iterator[Turn]:
    """Take each departure from one of the scene's starts for a turn; if there is none, from where the bag begins."""
    marks = _rests(recording)
    begins = [k for k, label in enumerate(start_labels(rules.scene, recording.joints[marks])) if label]
    if not begins and rules.judge(recording.joints[:1].copy(), np.array([CLEAR]), rules.fixed_centre)[0][0] == RUNNING:
        begins = [0]
    retraced = False
    for first, end in itertools.pairwise([*begins, len(marks) - 1]):
        poses = recording.joints[marks[first : end + 1]]
        # An arm that retraces its episodes leaves a start for good only to travel to another, or home.
        travels = retraced and np.abs(poses[-1] - poses[0]).max() > AT_A_START
        retraced = len(poses) > 2 and np.abs(poses - poses[::-1]).max() < AT_A_START
        if end > first and not travels:
            yield Turn(marks[first : end + 1].tolist(), marks[first], whole=end in begins)
