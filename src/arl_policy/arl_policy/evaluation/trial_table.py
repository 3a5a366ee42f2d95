"""The table of trials by start, as the thesis gives it for the real arm. Live trials and bags both end in it."""

import collections
import statistics
from collections.abc import Sequence

import numpy as np

from arl_common.tables import Table
from arl_policy.evaluation.episodes import ABORTED, CUT, Episode, wilson_interval
from rade_sim.scene.schema import Scene

AT_A_START = 0.01  # radians


def start_labels(scene: Scene, joints: np.ndarray) -> list[str | None]:
    """Name the scene's start at each row of `joints` (n, 7), as "train 2". Of equal starts, the first counts."""
    labels = [f"{name} {k}" for name, starts in scene.starts.items() for k in range(len(starts))]
    starts = np.vstack(list(scene.starts.values()))
    distances = (np.abs(starts - row).max(1) for row in joints)
    return [labels[apart.argmin()] if apart.min() <= AT_A_START else None for apart in distances]


def by_set(episodes: Sequence[Episode]) -> dict[str, list[Episode]]:
    """Group episodes by the set of their start, leaving out those that a bag does not show whole."""
    sets = collections.defaultdict(list)
    for episode in episodes:
        if episode.outcome != CUT:
            sets[episode.notes["start"].rpartition(" ")[0] or episode.notes["start"]].append(episode)
    return sets


def _row(label: str, episodes: list[Episode], felt: bool) -> list[str]:
    outcomes = collections.Counter(episode.outcome for episode in episodes)
    solved = outcomes.pop("success", 0)
    low, high = wilson_interval(solved, len(episodes))
    travels = [episode.notes["travel_clearance"] for episode in episodes if "travel_clearance" in episode.notes]
    return [
        label,
        f"{solved} of {len(episodes)}",
        f"{solved / len(episodes):.0%} ({low:.0%} to {high:.0%})",
        str(outcomes.pop(ABORTED, 0)),
        ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()) or "0",
        f"{statistics.fmean(episode.total_reward for episode in episodes):.3f}",
        f"{min(episode.clearance for episode in episodes) * 1000:.1f}",
        f"{min(travels) * 1000:.1f}" if travels else "n/a",
        *([f"{statistics.fmean(len(episode.notes.get('touches', ())) for episode in episodes):.1f}"] if felt else []),
    ]


def trial_table(episodes: Sequence[Episode]) -> Table:
    """Return a row for each start, and one for each set of starts."""
    cells = []
    felt = any("touches" in episode.notes for episode in episodes)
    for name, members in by_set(episodes).items():
        starts = collections.defaultdict(list)
        for episode in members:
            starts[episode.notes["start"]].append(episode)
        cells += [*(_row(label, trials, felt) for label, trials in starts.items()), _row(f"{name}, all", members, felt)]
    header = ["Start", "Freed", "Success (95% interval)", "Aborted", "Other failures", "Mean return", "Clearance (mm)"]
    title = (
        "Trials by start. An aborted trial counts as a failure. "
        "Clearances are the least, in the trials and in the travel to their start."
    )
    return Table(title, [*header, "Travel (mm)", *(["Mean touches"] if felt else [])], cells)
