"""A held object that rests on the fixed one.

Rigid parts do not overlap, so a slight overlap in the scene as it is believed to be is an error of that belief. With
the believed fixed object shifted out of it, every check works as usual, for meshes too. No move then comes nearer
than the arm already is, so none presses deeper than the start did.
"""

import numpy as np

from arl_common.errors import InputError
from arl_common.seeding import generator
from rade_sim.collision.geometry import TOUCH, Geometry
from rade_sim.scene.parts import FIXED_OBJECT, HELD_OBJECT
from rade_sim.task.margins import DISPLACED_MARGIN
from rade_sim.task.pose_error import displacements

LIGHT_CONTACT = 0.002  # metres; the deepest overlap from which an attempt may begin
EASED_GAP = DISPLACED_MARGIN + 2 * TOUCH  # within DISPLACED_MARGIN, the shield could allow for no pose error at all
_DIRECTIONS = 200
_SHIFT_STEP = 0.0002  # metres


def eased(geometry: Geometry, joints: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return the `offset` (6,) of the fixed object, shifted as little as leaves EASED_GAP to the arm at `joints` (7,).

    Objects that touch in several places may get a smaller gap. Raise an `InputError` if they overlap by more than
    LIGHT_CONTACT, or if anything else touches.
    """
    placed = displacements(offset[None], geometry.fixed_centre)
    [gap], [pair], _ = geometry.nearest(joints[None], placed)
    if gap >= EASED_GAP:
        return offset
    first, second = geometry.pair_names(pair)
    if (first, second) != (HELD_OBJECT, FIXED_OBJECT):
        if gap < TOUCH:
            raise InputError(f"the {first} touches the {second}")
        return offset

    directions = generator(0, "easing").normal(size=(_DIRECTIONS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    standing = np.tile(joints, (_DIRECTIONS, 1))
    best = offset
    for length in np.arange(_SHIFT_STEP, LIGHT_CONTACT + EASED_GAP + _SHIFT_STEP, _SHIFT_STEP):
        if gap <= 0 and length > LIGHT_CONTACT + 1.5 * _SHIFT_STEP:
            break
        offsets = offset + np.pad(length * directions, ((0, 0), (0, 3)))
        gaps = geometry.fixed_gaps(standing, displacements(offsets, geometry.fixed_centre))
        if gaps.max() > gap:
            best, gap = offsets[gaps.argmax()], gaps.max()
        if gap >= EASED_GAP:
            break
    if gap < 3 * TOUCH:
        raise InputError(
            f"the {first} overlaps the {second} by more than the {LIGHT_CONTACT * 1000:g} mm of a light contact,"
            " or is wedged in it; check the fixed object's pose and the grasp"
        )
    return best
