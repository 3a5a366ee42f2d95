"""Jumps that no arm can make, and the messages that cause them: a second publisher's, or a faulty one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arl_policy.bags.clocks import DRIVER_PERIOD, usual_period
from rade_sim.robot.model import arms

SPEED_ALLOWANCE = 2.0  # times the fastest arm's limits, for late stamps and noise
BRIEF = 0.25  # seconds; what jumps away again sooner is no reset of a simulation
SAME_JOINTS = 0.005  # radians
OTHER_CLOCK = 10.0  # seconds between successive stamps, beyond which they may be of two clocks
MOST_PUBLISHERS, MOST_GLITCHES = 3, 0.001  # that are left out: of fixed configurations, and as a share of the messages


class Stream(NamedTuple):
    """Messages that give the same k of the arm's joints, in the order of their recording."""

    joints: tuple[int, ...]  # from 0 to 6
    stamps: np.ndarray  # (n,) seconds, from the headers
    logged: np.ndarray  # (n,) seconds on the recorder's clock, rising
    angles: np.ndarray  # (n, k)

    def take(self, rows: np.ndarray) -> "Stream":
        """Return some of the messages."""
        return Stream(self.joints, self.stamps[rows], self.logged[rows], self.angles[rows])


def find_jumps(times: np.ndarray, angles: np.ndarray, joints: Sequence[int] = range(7)) -> np.ndarray:
    """Return the indices of the rows of `angles` (n, k) that a jump follows."""
    speeds = SPEED_ALLOWANCE * np.radians(np.max([arm.speeds_deg for arm in arms().values()], axis=0))
    seconds = np.maximum(np.diff(times), max(usual_period(times), DRIVER_PERIOD))
    jumped = np.zeros(len(seconds), bool)
    for joint, column in zip(joints, angles.T, strict=True):
        jumped |= np.abs(np.diff(column)) > speeds[joint] * seconds
    return np.flatnonzero(jumped)


def outruns_the_clock(times: np.ndarray, angles: np.ndarray, jumps: np.ndarray) -> bool:
    """Tell whether the arm is too fast in changes that are too small to be jumps, as in a hurried simulation."""
    stride = round(DRIVER_PERIOD / usual_period(times))
    return stride > 1 and len(find_jumps(times[::stride], angles[::stride])) > len(jumps) + 2


def describe_jumps(times: np.ndarray, angles: np.ndarray, jumps: np.ndarray) -> str:
    """Count the jumps among joint states (n, 7), and name the first."""
    first = jumps[0]
    change = np.abs(angles[first + 1] - angles[first])
    milliseconds = 1000 * (times[first + 1] - times[first])
    return (
        f"jumps that no arm can make: {len(jumps)}, the first at {times[first] - times[0]:.2f} s, "
        f"where A{change.argmax() + 1} turns {change.max():.2f} rad in {milliseconds:.0f} ms"
    )


def left_out(count: int, configuration: np.ndarray) -> str:
    """Say that a second publisher's messages are not scored."""
    return (
        f"{count} joint states at {(configuration.round(2) + 0.0).tolist()} are left out: "
        "they are jumps that no arm can make, as from a second publisher"
    )


def without_strays(stream: Stream, flags: list[str]) -> Stream:
    """Leave out the publishers of a fixed configuration, and rare faulty messages. Add to `flags` what was left out."""
    times, jumps, brief = _excursions(stream)
    for _ in range(MOST_PUBLISHERS):
        configuration = _commonest(stream.angles[brief[:, 0]])
        if configuration is None:
            break
        near = np.abs(stream.angles - configuration).max(1) < SAME_JOINTS
        firsts, ends = np.flatnonzero(np.diff(near, prepend=False, append=False)).reshape(-1, 2).T
        # The arm itself may rest at that configuration, but it neither jumps there nor away.
        own = (times[ends - 1] - times[firsts] > BRIEF) & ~np.isin(firsts - 1, jumps) & ~np.isin(ends - 1, jumps)
        near[near] = np.repeat(~own, ends - firsts)
        if near.all():
            break
        flags.append(left_out(near.sum(), configuration))
        stream = stream.take(~near)
        times, jumps, brief = _excursions(stream)
    count = np.diff(brief).sum()
    if 0 < count <= max(3, MOST_GLITCHES * len(times)):
        flags.append(
            f"{count} joint states are left out, the first at {times[brief[0, 0]]:.2f} s: "
            "they are jumps that no arm can make"
        )
        stream = stream.take(np.delete(np.arange(len(times)), np.concatenate([np.arange(*span) for span in brief])))
    return stream


def _excursions(stream: Stream) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rough times from 0, the jumps, and the first and end row (m, 2) of each brief stay between two jumps.

    Publishers need not share a clock, and a simulation may outrun the recorder's, so the longer interval counts.
    """
    intervals = np.diff(stream.stamps, prepend=stream.stamps[0])
    intervals[intervals > OTHER_CLOCK] = 0
    times = np.maximum(intervals, np.diff(stream.logged, prepend=stream.logged[0])).cumsum()
    jumps = find_jumps(times, stream.angles, stream.joints)
    stays = np.column_stack([jumps[:-1], jumps[1:]]) + 1
    return times, jumps, stays[times[stays[:, 1] - 1] - times[stays[:, 0]] < BRIEF]


def _commonest(configurations: np.ndarray) -> np.ndarray | None:
    """Return the row of `configurations` (n, k) that recurs most, if one does.

    A second publisher's own is about every other row, so only a few are tried.
    """
    if len(configurations) < 2:
        return None
    tried = [
        configurations[first + shift]
        for first in np.linspace(0, len(configurations) - 2, 5, dtype=int)
        for shift in (0, 1)
    ]
    counts = [np.count_nonzero(np.abs(configurations - configuration).max(1) < SAME_JOINTS) for configuration in tried]
    return tried[np.argmax(counts)] if max(counts) > 1 else None
