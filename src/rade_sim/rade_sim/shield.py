"""The shield: which moves keep a margin in the nominal scene."""

import numpy as np

from rade_sim.geometry import CLEAR, TOUCH, Geometry

# Each try after the first is drawn anew from the policy, and is this much of its length.
TRIES = (1.0, 1.0, 1.0, 0.7, 0.7, 0.5, 0.5, 0.25)


def keeps_margin(geometry: Geometry, starts: np.ndarray, targets: np.ndarray, margin: float) -> np.ndarray:
    """Tell which moves come no nearer than `margin` (m), or than they start if that is less."""
    present = geometry.nearest(starts).clearances
    margins = np.clip(present - TOUCH - 1e-9, 0.0, margin)
    return geometry.sweep(starts, targets, margins=margins).contacts == CLEAR
