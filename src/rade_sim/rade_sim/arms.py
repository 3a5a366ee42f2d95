"""Dimensions and limits of the arms, from `data/arms.yaml`."""

import functools
from pathlib import Path

import numpy as np

from rade_sim.inputs import Checked, read_yaml

DATA = Path(__file__).parent / "data"
JOINT_NAMES = tuple(f"A{number}" for number in range(1, 8))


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
        """A degree less, for arms behind a controller: a driver drops its link to an arm that reaches a limit."""
        return self.limits - np.radians(1)


@functools.cache
def arms() -> dict[str, Arm]:
    """Return the known arms by name."""
    return {name: Arm(**values) for name, values in read_yaml(DATA / "arms.yaml").items()}
