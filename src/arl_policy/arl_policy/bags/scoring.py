"""Scoring a recording from its measured joints, with the task's own rules, and checking what it says against that."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.protocol import Observations
from arl_policy.bags.clocks import gaps
from arl_policy.bags.jumps import BRIEF, describe_jumps, find_jumps, outruns_the_clock
from arl_policy.bags.recording import Recording
from arl_policy.bags.rests import find_rests, sensor_noise, smoothed
from arl_policy.bags.touches import learned_in, score_steps, touches_of, went_by_touch
from arl_policy.bags.turns import Turn, by_messages, by_rests, cut_at_breaks
from arl_policy.evaluation.episodes import ABORTED, CUT, Episode, touch_notes
from arl_policy.evaluation.trial_table import start_labels
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import load_actor
from rade_sim.collision.geometry import CLEAR, CLEARANCE_ACCURACY
from rade_sim.robot.trajectory import nearest_on_line
from rade_sim.scene.schema import Scene
from rade_sim.task.messages import RUNNING, Outcome
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import PLAIN, TaskSettings

UNFINISHED = "unfinished"
ANGLE_TOLERANCE, RETURN_TOLERANCE, MOVE_TOLERANCE = 0.001, 0.001, 0.005
GAPS_LISTED = 5
TRAVEL_STRIDE = 4  # joint states; travel is straight between its rests, so the lines between these lie on it


@dataclass
class Scored:
    """A bag's episodes. Each one's notes have its start, tracking error and disagreements."""

    recording: Recording
    rules: Rules
    turns: list[Turn]
    episodes: list[Episode]
    flags: list[str]


def score(
    recording: Recording, scene: Scene | None = None, progress: Callable[[float], None] = lambda share: None
) -> Scored:
    """Score every episode in the bag's own scene, or in `scene`."""
    info = recording.info
    flags = list(recording.flags)
    if scene is None and info:
        scene = info.scene
    if scene is None:
        raise InputError(f"{recording.path}: holds joint states but no scene; give one with --scene")
    if np.abs(recording.joints[[0, -1]]).max() > 2 * np.pi:
        raise InputError(f"{recording.path}: its angles are beyond any joint's limit; they must be in radians")
    rules = Rules(scene, info.settings if info else TaskSettings(**PLAIN))
    if not recording.exchanges:
        flags.append("the bag has no moves, so each rest ends a move, and each departure from a start is an episode")
    if any(exchange.move is None or exchange.result is None for exchange in recording.exchanges[:-1]):
        flags.append("some moves, or their results, are missing")
    longest, holes = gaps(recording.times)
    jumps = find_jumps(recording.times, recording.joints)
    if outruns_the_clock(recording.times, recording.joints, jumps):
        raise InputError(
            f"{recording.path}: its arm moves faster than any can. "
            "A simulation that is faster than real time must stamp its joint states with its own clock"
        )
    flags += _breaks_named(recording, holes, jumps)
    if recording.exchanges:
        turns = list(by_messages(recording, longest))
    else:
        noise = sensor_noise(recording.joints)
        rests = find_rests(recording.times, recording.joints, noise)
        if noise:
            flags.append(f"its angles have about {noise * 1000:.2f} mrad of noise, and are smoothed")
            recording = replace(recording, joints=smoothed(recording.times, recording.joints, np.union1d(holes, jumps)))
        turns = list(by_rests(recording, rules, rests, jumps, noise))
    cut_at_breaks(turns, recording.joints, holes, jumps)
    labels = start_labels(scene, recording.joints[[turn.origin for turn in turns]])
    episodes: list[Episode] = []
    for turn, label in zip(turns, labels, strict=True):
        progress(len(episodes) / len(turns))
        episodes.append(_episode(recording, rules, turn, turn.label or label))
    if all(episode.outcome == CUT for episode in episodes):
        reason = "no episode begins in it" if not episodes else "no episode in it is whole"
        raise InputError(". ".join([f"{recording.path}: {reason}", *flags]))
    return Scored(recording, rules, turns, episodes, flags)


def _breaks_named(recording: Recording, holes: np.ndarray, jumps: np.ndarray) -> Iterator[str]:
    """Name the gaps and the jumps. Refuse joint states that jump to and fro, as it is unclear which are the arm's."""
    times = recording.times
    for k in holes[:GAPS_LISTED]:
        yield f"no joint states from {times[k] - times[0]:.2f} s to {times[k + 1] - times[0]:.2f} s"
    if len(holes) > GAPS_LISTED:
        yield f"and {len(holes) - GAPS_LISTED} more gaps"
    if len(jumps):
        text = describe_jumps(times, recording.joints, jumps)
        if (times[jumps[1:]] - times[jumps[:-1] + 1] < BRIEF).any():
            raise InputError(f"{recording.path}: has {text}. Does a second publisher give the same joints?")
        yield f"{text}; no move across one is scored"


def _episode(recording: Recording, rules: Rules, turn: Turn, label: str | None) -> Episode:
    """Judge the moves, and leave in `turn` only those up to the episode's end."""
    turn.marks = turn.marks[: rules.horizon + 1]
    first = turn.marks[0]
    marks = np.array(turn.marks) - first
    measured = np.ascontiguousarray(recording.joints[first : max(turn.marks[-1], turn.rest, first + 1) + 1])
    felt = went_by_touch(rules, turn)
    believed = learned_in(rules, turn).means[-1] if felt else turn.believed
    placed = displacements(believed[None], rules.geometry.fixed_centre)
    swept = rules.geometry.swept_check(measured[:-1], measured[1:], placed, accuracy=CLEARANCE_ACCURACY)
    if felt:
        among = rules.geometry.beside_objects
        swept = swept._replace(contacts=rules.geometry.swept_check(measured[:-1], measured[1:], placed, among=among)[0])
    waypoints = measured[marks]
    touches = [swept.contacts[a:b][swept.contacts[a:b] != CLEAR] for a, b in itertools.pairwise(marks)]
    contacts = np.array([touch[0] if len(touch) else CLEAR for touch in touches], np.int64)
    deltas = np.diff(waypoints, axis=0)
    refused = np.zeros(len(contacts), bool)
    errors = []  # for each move, the most radians by which a joint left the commanded line
    for k, (before, exchange) in enumerate(itertools.pairwise(turn.exchanges[: len(marks)])):
        deltas[k] = exchange.move.targets - before.result.joints
        window = measured[marks[k] : marks[k + 1] + 1]
        began = before.result.joints if felt else before.move.targets  # a touch ends a move short of its target
        errors.append(np.abs(window - nearest_on_line(window, began, exchange.move.targets)).max())
        refused[k] = exchange.move.refused[0]
        # An action costs what was asked for, even where a joint's limit cuts it short.
        if exchange.transition and not felt:
            deltas[k] = exchange.transition.actions[:7].astype(float) * rules.max_delta
    if felt:
        verdict, count, total, contact = score_steps(rules, turn, waypoints, contacts, deltas, refused)
    else:
        # The reward's clearance is that of the straight line between a move's measured ends, as it is live.
        clearances = rules.geometry.swept_check(waypoints[:-1], waypoints[1:], placed).clearances
        centre = rules.fixed_centre + turn.told[:3]
        verdict, count, total, contact = rules.score_path(
            waypoints, contacts, clearances, fixed_centre=centre, deltas=deltas, refused=refused
        )

    if verdict != RUNNING:
        outcome = str(verdict)
        turn.rest = 0
    elif turn.cause:
        outcome = ABORTED
    else:
        outcome = UNFINISHED if turn.whole else CUT
    turn.marks = turn.marks[: count + 1]
    notes: dict[str, Any] = {
        "start": label or "other",
        "seconds": round(float(recording.times[first] - recording.times[0]), 3),
        "tracking_error": float(max(errors[:count])) if errors else None,
        "disagreements": list(_disagreements(turn, waypoints, outcome, total)),
    }
    if turn.travel is not None:
        way = recording.joints[[*range(turn.travel, turn.origin, TRAVEL_STRIDE), turn.origin, turn.origin]]
        travelled = rules.geometry.swept_check(way[:-1], way[1:], placed, accuracy=CLEARANCE_ACCURACY).clearances.min()
        notes["travel_clearance"] = max(0.0, float(travelled))
    if not felt and (turn.told != believed).any():  # it began in light contact, which the believed pose leaves out
        told = displacements(turn.told[None], rules.geometry.fixed_centre)
        swept = rules.geometry.swept_check(measured[:-1], measured[1:], told, accuracy=CLEARANCE_ACCURACY)
    least = max(0.0, swept.clearances[: max(marks[count], turn.rest - first, 1)].min(initial=np.inf))
    made = count - 1 if outcome == "blocked" else count
    episode = Episode(
        outcome=outcome,
        path=waypoints[: made + 1],
        total_reward=total,
        clearance=float(least) if contact == CLEAR else 0.0,
        contact=rules.geometry.contact_names(contact),
        notes=notes | ({"cause": turn.cause} if outcome == ABORTED else {}),
        fixed_offset=turn.told,
        placement=turn.believed,
    )
    if not felt:
        return episode
    learned, touched = learned_in(rules, turn), touches_of(turn)
    return replace(
        episode,
        clearance=0.0 if touched else max(episode.clearance, 0.0),
        notes=episode.notes | touch_notes(touched, learned.means[-1], learned.spreads[-1]),
        placement=turn.told,
        guesses=learned.guesses[: made + 1],
    )


def _disagreements(turn: Turn, waypoints: np.ndarray, outcome: str, total: float) -> Iterator[str]:
    for number, (exchange, joints) in enumerate(zip(turn.exchanges, waypoints, strict=False)):
        error = np.abs(exchange.result.joints - joints)
        if error.max() > ANGLE_TOLERANCE:
            yield f"after move {number}, A{error.argmax() + 1} is {error.max():.4f} rad from the angle in its result"
            break
    touched = touches_of(turn)  # such a move shares its transition with its retreat
    transitions = [exchange.transition for k, exchange in enumerate(turn.exchanges) if k and k not in touched]
    if transitions and all(transitions) and outcome != CUT:
        last = transitions[-1].outcomes[0]
        if last != RUNNING:
            said = str(Outcome(last))
        elif turn.cause:
            said = ABORTED
        else:
            said = UNFINISHED
        paid = sum(transition.rewards[0] for transition in transitions)
        if said != outcome:
            yield f"the recording says {said}, but the joint states show {outcome}"
        elif abs(paid - total) > RETURN_TOLERANCE:
            yield f"the recorded return is {paid:.3f}, but the joint states give {total:.3f}"


def compare_policy(scored: Scored, run: Run) -> dict[str, Any]:
    """Ask a run's policy for each recorded move, from the same joints. Say where it would have moved otherwise."""
    if scored.rules.settings.feels:
        raise InputError("--policy: the moves of this bag went by touch, so they were not a policy's alone")
    trained = run.settings.model_dump(include={"step", "observation", "actions", "shortest_stride"})
    rules = Rules(scored.rules.scene, scored.rules.settings.model_copy(update=trained))
    places = [(k, move) for k, episode in enumerate(scored.episodes) for move in range(len(episode.path) - 1)]
    before, after = (
        np.array([scored.episodes[k].path[move + shift] for k, move in places]).reshape(-1, 7) for shift in (0, 1)
    )
    offsets = np.array([scored.episodes[k].placement for k, _ in places]).reshape(-1, 6)
    placed = displacements(offsets, rules.geometry.fixed_centre)
    deltas = load_actor(run.policy, rules)(Observations(rules.observer(before, placed)))
    # Release 0.1.0 let an arm nearer to its joint limits. Where the recording did so, the policy may too.
    limits = np.maximum(rules.limits, np.abs(after).max(0, initial=0))
    targets = np.clip(before + deltas, -limits, limits)
    swept = rules.geometry.swept_check(before, targets, placed, accuracy=CLEARANCE_ACCURACY)
    differences = np.abs(targets - after).max(1)
    return {
        "moves": len(places),
        "differing": [
            {
                "episode": places[k][0],
                "move": places[k][1] + 1,
                "difference": float(differences[k]),
                "clearance": float(swept.clearances[k]) if swept.contacts[k] == CLEAR else 0.0,
                "contact": rules.geometry.contact_names(swept.contacts[k]),
            }
            for k in np.flatnonzero(differences > MOVE_TOLERANCE)
        ],
    }
