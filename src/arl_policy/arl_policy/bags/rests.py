"""Where the arm rests, told from its measured joints alone, and in spite of their noise."""

import numpy as np

from arl_policy.bags.clocks import usual_period
from arl_policy.bags.joint_states import UNMOVED

REST_SECONDS, REST_RADIANS = 0.04, 0.0002  # without noise, an arm rests if no joint rotates further in that time
NEGLIGIBLE_NOISE = 2e-5  # radians
REST_DEVIATIONS, MOVING_DEVIATIONS = 3.0, 10.0  # of the noise: below the first it rests, until it is above the second
PACE_SECONDS = 0.2  # over which the speed of its moves is measured
_FEWEST_ROWS, _CHUNK = 20, 100_000


def sensor_noise(joints: np.ndarray) -> float:
    """Return the standard deviation of the angles in radians, or 0 if it is negligible.

    It is taken from the smallest third differences, to which motion adds least.
    """
    if len(joints) < _FEWEST_ROWS:
        return 0.0
    # White noise gives them 20 times its variance. The largest of seven normal values is below 0.94 one time in 20.
    noise = float(np.quantile(np.abs(np.diff(joints[:_CHUNK], 3, axis=0)).max(1), 0.05) / (0.94 * np.sqrt(20)))
    return noise if noise > NEGLIGIBLE_NOISE else 0.0


def smoothed(times: np.ndarray, joints: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """Return the moving average over REST_SECONDS, which keeps a straight move on its line.

    No average reaches across one of `breaks`, the indices that a gap or a jump follows.
    """
    reach = round(REST_SECONDS / usual_period(times)) // 2
    result = joints.copy()
    for part in np.split(result, breaks + 1):
        if len(part) > 2 * reach:
            part[reach : len(part) - reach] = _means(part, 2 * reach + 1)
    return result


def find_rests(times: np.ndarray, joints: np.ndarray, noise: float) -> np.ndarray:
    """Return the index of the stillest of `joints` (n, 7) in each spell of rest. `noise` is in radians."""
    period = usual_period(times)
    span = max(1, round(REST_SECONDS / period))
    # Under noise, the means of two windows are compared. Slow moves need longer windows to stand out from it.
    width = max(min(span, 3), span // 2, _width_for(joints, period, noise)) if noise else 1
    span = max(span - width + 1, width)
    deviation = noise * np.sqrt(2 / width)
    motion = np.empty(max(0, len(joints) - span - width + 1))
    for first in range(0, len(motion), _CHUNK):
        means = _means(joints[first : first + _CHUNK + span + width - 1], width)
        motion[first : first + _CHUNK] = np.abs(means[span:] - means[:-span]).max(1)
    resting = motion < REST_RADIANS + REST_DEVIATIONS * deviation
    slow = motion < REST_RADIANS + MOVING_DEVIATIONS * deviation
    spells = np.flatnonzero(np.diff(slow, prepend=False, append=False)).reshape(-1, 2)
    stillest = np.array([first + motion[first:end].argmin() for first, end in spells], int)
    return stillest[resting[stillest]] + (span + width - 1) // 2


def distinct(marks: np.ndarray, joints: np.ndarray, noise: float) -> np.ndarray:
    """Return those of `marks` at which the arm is not where it was at the one before."""
    moved = np.abs(np.diff(joints[marks], axis=0)).max(1, initial=0) > UNMOVED + MOVING_DEVIATIONS * noise
    return marks[np.append(True, moved)]


def _means(rows: np.ndarray, width: int) -> np.ndarray:
    """Return the mean of every `width` successive rows."""
    if width == 1:
        return rows
    sums = np.vstack([np.zeros_like(rows[:1]), rows]).cumsum(0)
    return (sums[width:] - sums[:-width]) / width


def _width_for(joints: np.ndarray, period: float, noise: float) -> int:
    """Return how many rows a window needs for the arm's usual speed to be well above what counts as moving."""
    stride = max(1, round(PACE_SECONDS / period))
    changes = np.abs(np.diff(joints[::stride], axis=0)).max(1, initial=0)
    changes = changes[changes > MOVING_DEVIATIONS * noise]
    if not len(changes):
        return 1
    speed = np.median(changes) / stride  # radians a row
    return round((1.3 * MOVING_DEVIATIONS * noise * np.sqrt(2) / speed) ** (2 / 3))
