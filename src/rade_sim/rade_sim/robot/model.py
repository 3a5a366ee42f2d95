"""The robot model: the iiwa's kinematic chain, and each size's dimensions and limits from `data/arms.yaml`.

Joints count from 0 to 6, and links from 0 (the base) to 7 (the flange). Joint k rotates link k + 1 against link k.
With all joints at zero the arm points straight up, and every link's axes are parallel to the base's.
"""

import collections
import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from arl_common.inputs import Checked, read_yaml

DATA = Path(__file__).parents[1] / "data"
JOINT_NAMES = tuple(f"A{number}" for number in range(1, 8))
# The axis about which each joint rotates, in the frames of both its links. The kernels handle ±y and ±z.
JOINT_AXES = ((0, 0, 1), (0, 1, 0), (0, 0, 1), (0, -1, 0), (0, 0, 1), (0, 1, 0), (0, 0, 1))
# The straight segments of the arm, each with the link along whose z axis it runs to the next link's origin.
SEGMENT_LINKS = {"base": 0, "upper arm": 2, "forearm": 4, "wrist": 6}
FLANGE_LINK = len(JOINT_AXES)
_JOINT = re.compile(r"(?:^|_)(?:a|joint_?a?)([1-7])$", re.IGNORECASE)  # A1, lbr_A1, joint_1, iiwa_joint1, joint_a1


class RobotModel(Checked):
    """One size of the iiwa. `data/arms.yaml` gives the meaning and the unit of each field."""

    lengths: tuple[float, float, float]
    radii: tuple[float, float, float, float]
    limits_deg: tuple[float, ...]
    speeds_deg: tuple[float, ...]
    acceleration: float
    torques: tuple[float, ...]
    masses: tuple[float, ...]

    def joint_offsets(self, flange: float) -> np.ndarray:
        """Return how far (7,) each joint k lies along the z axis of link k, in metres.

        `flange` is the length of the last segment, which depends on the flange that is fitted.
        """
        offsets = np.zeros(len(JOINT_AXES))
        offsets[list(SEGMENT_LINKS.values())] = (*self.lengths, flange)
        return offsets

    @property
    def limits(self) -> np.ndarray:
        """How far (7,) each joint rotates either way, in radians."""
        return np.radians(self.limits_deg)

    @property
    def driven_limits(self) -> np.ndarray:
        """The limits (7,), in radians, of an arm behind a controller. Drivers keep a degree from the model's."""
        return self.limits - np.radians(2)

    @property
    def path_limits(self) -> np.ndarray:
        """The limits (7,), in radians, of planned paths: a little wider, so one can begin where a policy ended."""
        return self.limits - np.radians(1.5)


@functools.cache
def arms() -> dict[str, RobotModel]:
    """Return the known arms by name."""
    return {name: RobotModel(**values) for name, values in read_yaml(DATA / "arms.yaml").items()}


def joint_columns(names: Sequence[str], wanted: Sequence[str] | None) -> list[int] | None:
    """Return the indices of the arm's seven joints in `names`, or None unless there is exactly one such set.

    `wanted` gives the joints' names. Without it, they are seven names that differ only in a final 1 to 7.
    """
    if wanted:
        if not set(wanted) <= set(names):
            return None
        return [names.index(name) for name in wanted]
    by_prefix: dict[str, dict[int, int]] = collections.defaultdict(dict)
    for column, name in enumerate(names):
        if found := _JOINT.search(name):
            by_prefix[name[: found.start(1)]][int(found[1])] = column
    complete = [columns for columns in by_prefix.values() if len(columns) == 7]
    if len(complete) != 1:
        return None
    return [complete[0][number] for number in range(1, 8)]
