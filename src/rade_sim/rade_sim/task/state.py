"""The state of a world, as a value: all that a reset needs to put it back."""

from typing import NamedTuple, Self

import numpy as np

JOINT_COUNT = 7
STATE_SIZE = JOINT_COUNT + 3 * 6


class WorldState(NamedTuple):
    """The states of n worlds.

    An offset (n, 6) is a shift in metres, then a rotation vector in radians about the object's centre. It counts from
    the pose that the scene gives, so zeros are the scene as written.
    """

    joints: np.ndarray  # (n, 7) radians
    true_offset: np.ndarray  # of the fixed object, in the base frame; collisions and success follow this one
    believed_offset: np.ndarray  # the same, as the policy and the shield take it to be
    grasp_offset: np.ndarray  # of the held object, in the flange frame; the policy and the shield do not know it

    @classmethod
    def at(cls, joints: np.ndarray) -> Self:
        """Return the states with these joints (n, 7), and both objects where the scene has them."""
        return cls(joints, *np.zeros((3, len(joints), 6)))

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> Self:
        """Return the states of which `rows` gave this array. Rows of only seven angles are taken as by `at`."""
        if rows.shape[1] == JOINT_COUNT:
            return cls.at(np.array(rows, float))
        return cls(rows[:, :7].copy(), rows[:, 7:13].copy(), rows[:, 13:19].copy(), rows[:, 19:].copy())

    def rows(self) -> np.ndarray:
        """Return one row (n, STATE_SIZE) for each world, as messages carry them and the archive keeps them."""
        return np.concatenate(self, axis=1)
