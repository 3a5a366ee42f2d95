"""When each joint state was measured, from stamps that may be coarse, repeated or missing. Times are in seconds."""

import numpy as np

RESTART = 1.0  # a clock that goes back further has begun anew; one that goes back less has a message out of order
SHORTEST_GAP, GAP_PERIODS = 0.25, 10  # a gap in the joint states is longer than both: seconds, and usual periods
DRIVER_PERIOD = 0.01  # assumed where no clock says otherwise
_BURST = 16  # messages over which a period is averaged, as a recorder receives them unevenly


def usual_period(times: np.ndarray) -> float:
    """Return the typical seconds from one message to the next, given their times (n,)."""
    stride = _BURST if len(times) > 4 * _BURST else 1
    return float(np.median(np.diff(times[::stride]))) / stride if len(times) > 1 else DRIVER_PERIOD


def gaps(times: np.ndarray) -> tuple[float, np.ndarray]:
    """Return how many seconds make a gap, and the indices of the messages that one follows."""
    longest = max(SHORTEST_GAP, GAP_PERIODS * usual_period(times))
    return longest, np.flatnonzero(np.diff(times) > longest)


def recorder_times(logged: np.ndarray) -> np.ndarray:
    """Return rising times for the recorder's own, which repeat and begin anew if it follows a simulated clock."""
    increments = np.diff(logged, prepend=logged[0])
    if increments.min() < 0:
        logged = np.maximum.accumulate(logged - np.where(increments < -RESTART, increments, 0).cumsum())
    return _spread(logged, DRIVER_PERIOD * np.arange(len(logged)))


def goes_back(stamps: np.ndarray) -> float:
    """Return the most seconds by which a stamp (n,) is earlier than the one before it. Unset stamps do not count."""
    return -float(np.diff(stamps[stamps != 0]).min(initial=0))


def stamped_times(stamps: np.ndarray, logged: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
    """Return the order in which messages were measured, and their times in that order. `logged` is rising.

    A stamp of zero says nothing, whether a publisher leaves it unset or a simulation has only just begun.
    """
    stamped = stamps != 0
    if not stamped.any():
        return slice(None), logged
    if not stamped.all():
        first = stamped.argmax()
        stamps = stamps[np.maximum.accumulate(np.where(stamped, np.arange(len(stamps)), first))]
        stamps[:first] -= logged[first] - logged[:first]
    order = slice(None) if (np.diff(stamps) >= 0).all() else stamps.argsort(kind="stable")
    return order, _spread(stamps[order], logged)


def _spread(coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """Move each repeat of a time on towards the next one, following a finer clock that may run at another rate."""
    new = np.append(True, np.diff(coarse) > 0)
    if new.all():
        return coarse
    firsts, ticks = np.flatnonzero(new), new.cumsum() - 1
    rates = np.diff(coarse[firsts]) / np.maximum(np.diff(fine[firsts]), 1e-9)
    usual = np.median(rates) if len(rates) else 1.0
    rates = np.append(np.minimum(rates, 1.5 * usual), usual)  # a far higher rate is a gap, and must stay one
    return coarse + (fine - fine[firsts][ticks]) * rates[ticks]
