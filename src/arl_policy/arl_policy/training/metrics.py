"""A run's learning curves: means over the protagonist's last 100 episodes, as the thesis plots them."""

import collections
import csv
import io
import math
import time
from pathlib import Path

import numpy as np
from tensorboardX import SummaryWriter

from arl_policy.curriculum.schedule import Round, Schedule
from arl_policy.learning.state import Stored

WINDOW = 100
HAND_OVERS = 1000
COLUMNS = (
    "episodes",
    "steps",
    "updates",
    "seconds",
    *Round._fields,
    "protagonist_entropy",
    "adversary_entropy",
    "temperature",
    "critic_loss",
)


class Metrics:
    """One row for every WINDOW episodes of the protagonist's phases, or for every round if that is more.

    Where episodes are few because each takes time, there is a row for `every_episode`.
    """

    def __init__(self, schedule: Schedule, worlds: int, every_episode: bool = False) -> None:
        self._schedule = schedule
        self._period = 1 if every_episode else WINDOW
        self._recent: collections.deque[Round] = collections.deque(maxlen=math.ceil(WINDOW / worlds))
        self._handed: collections.deque[np.ndarray] = collections.deque(maxlen=math.ceil(HAND_OVERS / worlds))
        self._rows: list[list[float]] = []
        self._counted = self._boarded = 0

    def record(self, played: Round, seconds: float) -> None:
        """Take in the round just played."""
        episodes = self._schedule.episodes
        if episodes > self._counted:
            self._recent.append(played)
            self._handed.append(self._schedule.hand_overs)
            if episodes // self._period > self._counted // self._period:
                self._rows.append(list(self.latest(seconds).values()))
            self._counted = episodes

    def latest(self, seconds: float) -> dict[str, float]:
        """Return the COLUMNS as they stand. What a run does not have, such as an adversary's entropy, is NaN."""
        schedule = self._schedule
        means = np.mean(self._recent, axis=(0, 2)).tolist() if self._recent else [math.nan] * len(Round._fields)
        own = schedule.agents[0].report
        learns = len(schedule.agents) > 1
        values = [schedule.episodes, schedule.steps, schedule.agents[0].updates, seconds, *means]
        rival = schedule.agents[-1].report if learns else {}
        sources = (own, "entropy"), (rival, "entropy"), (own, "temperature"), (own, "critic loss")
        values += [report.get(name, math.nan) for report, name in sources]
        row = dict(zip(COLUMNS, values, strict=True))
        return row if learns else row | {"adversary_return": math.nan}

    def hand_overs(self) -> list[list[float]]:
        """Return the states at which the protagonist's last episodes began, where the task has states."""
        return [state for states in self._handed if states.size for state in states.round(4).tolist()][-HAND_OVERS:]

    def as_csv(self) -> str:
        """Return all the rows."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([COLUMNS, *([f"{x:.9g}" for x in row] for row in self._rows)])
        return text.getvalue()

    def open_board(self, folder: Path) -> SummaryWriter:
        """Open a TensorBoard log, which hides whatever an earlier process logged past the checkpoint."""
        # The library names its file by the second, so a run resumed within that second would overwrite its own log.
        suffix = f".{time.time_ns()}"
        return SummaryWriter(str(folder), purge_step=self._counted + 1, flush_secs=5, filename_suffix=suffix)

    def update_board(self, board: SummaryWriter) -> None:
        """Log the rows that are new."""
        for row in self._rows[self._boarded :]:
            for name, value in zip(COLUMNS[1:], row[1:], strict=True):
                if not math.isnan(value):
                    board.add_scalar(name, value, int(row[0]))
        self._boarded = len(self._rows)

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        return {"recent": np.array(self._recent), "handed": np.array(self._handed), "rows": np.array(self._rows)}

    def restore(self, state: Stored) -> None:
        """Go on from a `state`, once the schedule has been restored."""
        self._recent.extend(Round(*played) for played in state["recent"])
        self._handed.extend(state["handed"])
        self._rows = state["rows"].tolist()
        self._counted = self._schedule.episodes
        self._boarded = len(self._rows)
