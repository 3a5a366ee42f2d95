"""Evaluating a run's policy: one episode a start, and what they add up to."""

import contextlib
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.protocol import PROTAGONIST
from arl_common.rollout import rollout
from arl_common.seeding import generator
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import load_actor
from rade_sim.backends.registry import KINEMATIC
from rade_sim.collision.geometry import CLEAR, CLEARANCE_ACCURACY
from rade_sim.scene.schema import Scene
from rade_sim.task.messages import Outcome, Transitions
from rade_sim.task.monitor import Monitor
from rade_sim.task.pose_error import displacements, error_between
from rade_sim.task.rules import Rules
from rade_sim.task.settings import EXACT, AttemptSettings, refuse_metres
from rade_sim.task.state import JOINT_COUNT, WorldState
from rade_sim.task.turns import Turns

SIDE_BY_SIDE, SIDE_BY_SIDE_WITH_TOUCH = 1000, 10  # episodes on the kinematic simulator
WORST_SHOWN = 5
TEST_EPISODES = 100  # as the thesis has it
ABORTED, CUT = "aborted", "cut"  # outcomes that no move has: the arm was stopped, or a bag lacks the rest
RESULTS_FILE = "trials.json"  # in a folder of trials
_OFFSETS = ("fixed_offset", "placement", "grasp_offset")


@dataclass(frozen=True)
class Episode:
    """How one start went."""

    outcome: str
    path: np.ndarray  # (moves + 1, 7), from the start; a colliding move is included, a blocked one is not
    total_reward: float
    clearance: float  # the least along the whole path, in metres
    contact: tuple[str, str] | None = None
    fixed_offset: np.ndarray = field(default_factory=lambda: np.zeros(6))
    notes: dict[str, Any] = field(default_factory=dict)  # what trials, bags and planners add to its JSON
    placement: np.ndarray = field(default_factory=lambda: np.zeros(6))  # the fixed object's believed offset
    grasp_offset: np.ndarray = field(default_factory=lambda: np.zeros(6))
    # With touch, some guesses (moves + 1, k, 6) of the fixed object's offset at each waypoint. They are not stored.
    guesses: np.ndarray | None = None

    def as_json(self) -> dict[str, Any]:
        """Return the episode as `arl eval --json` prints it."""
        return {
            "outcome": self.outcome,
            "path": self.path.tolist(),
            "return": self.total_reward,
            "clearance": self.clearance,
            "contact": self.contact,
            **{name: getattr(self, name).tolist() for name in _OFFSETS if getattr(self, name).any()},
            **self.notes,
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Episode":
        """Return the episode of which `as_json` gave these values."""
        notes = dict(values)
        contact = notes.pop("contact")
        return cls(
            outcome=notes.pop("outcome"),
            path=np.array(notes.pop("path"), float),
            total_reward=notes.pop("return"),
            clearance=notes.pop("clearance"),
            contact=tuple(contact) if contact else None,
            **{name: np.array(notes.pop(name, np.zeros(6))) for name in _OFFSETS},
            notes=notes,
        )


def evaluate(
    run: Run,
    starts: np.ndarray,
    *,
    scene: Scene | None = None,
    seed: int = 0,
    sampled: bool = False,
    progress: Callable[[float], None] = lambda share: None,
    **conditions: Any,
) -> list[Episode]:
    """Play one episode from each of `starts` (n, 7).

    `conditions` may be `backend`, `shield`, `placements`, `touch`, and in millimetres `pose_error`, `grasp_error`,
    `doubt` and `shield_margin`. With `placements`, each start moves with the fixed object.
    """
    refuse_metres(conditions)
    trained = run.settings.task_values()
    settings = AttemptSettings.parse(trained | EXACT | {"backend": KINEMATIC.name, "shield": False} | conditions, "")
    if settings.grasp_error and not settings.capabilities.can_regrasp:
        raise InputError(f"grasp_error: {settings.backend} cannot change the grasp")
    rules = Rules(scene or run.scene, settings)
    actor = load_actor(run.policy, rules, seed, sampled)
    rules.check_starts(starts, "starts")
    states = WorldState.at(starts)
    if settings.placements:
        states = rules.conditions.placed(states, generator(seed, "placements"))
        rules = Rules(rules.scene, settings.model_copy(update={"placements": False}))
    most = SIDE_BY_SIDE_WITH_TOUCH if settings.feels else SIDE_BY_SIDE
    worlds = min(len(starts), most) if settings.capabilities.is_batched else 1
    episodes: list[Episode] = []
    with contextlib.closing(settings.capabilities.open(rules.scene, worlds, settings.speed)) as simulator:
        turns = Turns(Monitor(rules, simulator, worlds), [actor], seed)
        for episode, batch in enumerate(np.split(states.rows(), range(worlds, len(starts), worlds))):
            progress(len(episodes) / len(starts))
            steps = list(rollout(turns, episode, PROTAGONIST, batch))
            episodes += episodes_of(rules, batch[:, :JOINT_COUNT], steps, WorldState.from_rows(batch).believed_offset)
    return episodes


def episodes_of(
    rules: Rules, starts: np.ndarray, steps: list[Transitions], told: np.ndarray | None = None
) -> list[Episode]:
    """Return the episode of each world, given all the steps of their turn.

    `told` (n, 6) are the offsets at which the turn believed the fixed object at first, if not an arm's true ones.
    """
    moves = Transitions(*map(np.concatenate, zip(*steps, strict=True)))
    by_world = moves.worlds.argsort(kind="stable")
    moves = Transitions(*(values[by_world] if len(values) else values for values in moves))  # there is no rival
    bounds = moves.worlds.searchsorted(np.arange(len(starts) + 1))
    states = WorldState.from_rows(moves.world_states)
    before = np.roll(states.joints, 1, axis=0)
    before[bounds[:-1]] = starts
    best_known = states.true_offset
    if len(moves.touches) and not rules.settings.capabilities.can_displace:  # only an arm's guesses tell where it is
        best_known = states.believed_offset[bounds[moves.worlds + 1] - 1]
    placed = displacements(best_known, rules.fixed_centre[0])
    grasps = rules.grasps(states)
    swept = rules.geometry.swept_check(before, states.joints, placed, accuracy=CLEARANCE_ACCURACY, grasps=grasps)
    episodes = []
    for start, (first, end) in zip(starts, itertools.pairwise(bounds), strict=True):
        outcome, contact = Outcome(moves.outcomes[end - 1]), moves.contacts[end - 1]
        made = end - 1 if outcome == Outcome.BLOCKED else end
        episodes.append(
            Episode(
                outcome=str(outcome),
                path=np.vstack([start, states.joints[first:made]]),
                total_reward=float(moves.rewards[first:end].sum()),
                clearance=float(swept.clearances[first:end].min()) if contact == CLEAR else 0.0,
                contact=rules.geometry.contact_names(contact),
                fixed_offset=states.true_offset[first],
                placement=states.believed_offset[first],
                grasp_offset=states.grasp_offset[first],
            )
        )
        if len(moves.touches):
            own = Transitions(*(values[first:end] for values in moves))
            placement = states.true_offset[first] if told is None else told[len(episodes) - 1]
            episodes[-1] = replace(_with_touches(episodes[-1], own), placement=placement)
    return episodes


def _with_touches(episode: Episode, moves: Transitions) -> Episode:
    """Add to an episode's path the joints at which touches brought the arm to rest, and note what was learned."""
    rows = np.flatnonzero(~np.isnan(moves.touches[:, 0]))
    path = np.insert(episode.path, rows + 1, moves.touches[rows], axis=0)
    mean = WorldState.from_rows(moves.world_states).believed_offset[-1]
    notes = touch_notes((rows + 1 + np.arange(len(rows))).tolist(), mean, moves.spreads[-1])
    guesses = moves.guesses[np.sort(np.concatenate([[0], rows, np.arange(len(episode.path) - 1)]))]
    clearance = 0.0 if len(rows) else max(episode.clearance, 0.0)
    return replace(episode, path=path, clearance=clearance, notes=notes, guesses=guesses.reshape(len(path), -1, 6))


def touch_notes(touches: list[int], mean: np.ndarray, spread: np.ndarray) -> dict[str, Any]:
    """Return an episode's notes, given its `touches` as indices of its path, and its last belief (6,)."""
    return {"touches": touches, "belief": {"offset": mean.tolist(), "spread": spread.tolist()}}


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    """Return the 95% score interval of a success rate. SciPy's takes longer to import than an evaluation runs."""
    z = 1.959963984540054
    spread = z * math.sqrt(successes * (count - successes) / count + z * z / 4)
    centre, scale = successes + z * z / 2, count + z * z
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def summarise(episodes: list[Episode]) -> dict[str, Any]:
    """Return success with its interval, failures by kind, moves, clearance and the worst starts."""
    solved = [episode for episode in episodes if episode.outcome == "success"]
    whole = [k for k, episode in enumerate(episodes) if episode.outcome != CUT]
    worst = sorted(whole, key=lambda k: (episodes[k].outcome == "success", episodes[k].clearance))
    episodes = [episodes[k] for k in whole]
    return {
        "count": len(episodes),
        "successes": len(solved),
        "success": len(solved) / len(episodes),
        "interval": wilson_interval(len(solved), len(episodes)),
        "failures": dict(Counter(episode.outcome for episode in episodes if episode.outcome != "success")),
        "mean_return": statistics.fmean(episode.total_reward for episode in episodes),
        "mean_moves": statistics.fmean(len(episode.path) - 1 for episode in solved) if solved else None,
        "least_clearance": min(episode.clearance for episode in solved) if solved else None,
        "median_clearance": statistics.median(episode.clearance for episode in solved) if solved else None,
        "worst_starts": worst[:WORST_SHOWN],
        **_applied_error(episodes),
        **_touches(episodes),
    }


def failures_by_kind(summary: dict[str, Any]) -> str:
    """List a summary's failures, as in `2 collision, 1 timeout`."""
    return ", ".join(f"{count} {kind}" for kind, count in summary["failures"].items()) or "none"


def _touches(episodes: list[Episode]) -> dict[str, Any]:
    """Return how many touches the episodes had, if they went by touch."""
    counts = [len(episode.notes["touches"]) for episode in episodes if "touches" in episode.notes]
    return {"mean_touches": statistics.fmean(counts), "most_touches": max(counts)} if counts else {}


def _applied_error(episodes: list[Episode]) -> dict[str, Any]:
    """Return the sizes of the shifts (m) and rotations (rad) of the fixed object, if it was displaced."""
    true = np.array([episode.fixed_offset for episode in episodes])
    believed = np.array([episode.placement for episode in episodes])
    if (true == believed).all():
        return {}
    shifts, rotations = np.linalg.norm(error_between(believed, true).reshape(-1, 2, 3), axis=2).T.tolist()
    applied = {"median_shift": statistics.median(shifts), "largest_shift": max(shifts)}
    applied |= {"median_turn": statistics.median(rotations), "largest_turn": max(rotations)}
    return {"pose_error": applied | {"undisplaced": shifts.count(0)}}


def results(episodes: list[Episode]) -> dict[str, Any]:
    """Return the summary and the episodes, as `--json` prints them."""
    return {"summary": summarise(episodes), "episodes": [episode.as_json() for episode in episodes]}
