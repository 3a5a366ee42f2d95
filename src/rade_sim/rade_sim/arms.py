"""Dimensions and limits of the arms, from `data/arms.yaml`."""

import collections
import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rade_sim.inputs import Checked, read_yaml

DATA = Path(__file__).parent / "data"
JOINT_NAMES = tuple(f"A{number}" for number in range(1, 8))
_JOINT = re.compile(r"(?:^|_)(?:a|joint_?a?)([1-7])$", re.IGNORECASE)  # A1, lbr_A1, joint_1, iiwa_joint1, joint_a1


class Arm(Checked):
    """One model of the iiwa. All joints at zero is the arm pointing straight up."""

    lengths: tuple[float, float, float]
    radii: tuple[float, float, float, float]
    limits_deg: tuple[float, ...]
    speeds_deg: tuple[float, ...]
    acceleration: float
    torques: tuple[float, ...]
    masses: tuple[float, ...]

    @property
    def limits(self) -> np.ndarray:
        """How far each joint turns either way, in radians."""
        return np.radians(self.limits_deg)

    @property
    def driven_limits(self) -> np.ndarray:
        """How far a move may turn the joints of an arm behind a controller. Drivers keep a degree from the limits."""
        return self.limits - np.radians(2)

    @property
    def path_limits(self) -> np.ndarray:
        """The same for planned paths. It is a little more, so that one can begin where a policy has left the arm."""
        return self.limits - np.radians(1.5)


@functools.cache
def arms() -> dict[str, Arm]:
    """Return the known arms by name."""
    return {name: Arm(**values) for name, values in read_yaml(DATA / "arms.yaml").items()}


def joint_columns(names: Sequence[str], wanted: Sequence[str] | None) -> list[int] | None:
    """Return where the arm's seven joints stand among `names`, if they all do, and once. `wanted` may name them."""
    if wanted:
        return [names.index(name) for name in wanted] if set(wanted) <= set(names) else None
    families: dict[str, dict[int, int]] = collections.defaultdict(dict)
    for column, name in enumerate(names):
        if found := _JOINT.search(name):
            families[name[: found.start(1)]][int(found[1])] = column
    whole = [[family[number] for number in range(1, 8)] for family in families.values() if len(family) == 7]
    return whole[0] if len(whole) == 1 else None
