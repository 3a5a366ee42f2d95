"""What the monitor, a policy and a back end tell each other. Each mirrors the message of its name in `arl_interfaces`.

Arrays have one row for each world concerned, and `worlds` holds those worlds' indices.
"""

import enum
from typing import NamedTuple, Self

import numpy as np

from arl_common.protocol import PROTAGONIST
from rade_sim.task.state import JOINT_COUNT, STATE_SIZE, WorldState

RESET, MOVE, PROBE, RETREAT = range(4)  # the kinds of `Moves`
GUESSES_SENT = 24  # in `Transitions`, for each world
_NO_STATES = np.empty((0, STATE_SIZE))
_NO_JOINT_VALUES = np.empty((0, JOINT_COUNT))


class Outcome(enum.IntEnum):
    """How a move ended. The numbers are those of `arl_interfaces/Transitions`."""

    RUNNING = 0
    TIMEOUT = 1
    SUCCESS = 2
    COLLISION = 3
    WORKSPACE = 4
    BLOCKED = 5  # the move was not made: the shield stopped it, or the adversary may not make it

    def __str__(self) -> str:
        return self.name.lower()


# Plain integers: numba and numpy both handle them many times faster than the enumeration's members.
RUNNING, TIMEOUT, SUCCESS, COLLISION, WORKSPACE, BLOCKED = map(int, Outcome)


def is_terminal(outcomes: np.ndarray) -> np.ndarray:
    """Tell where nothing follows. Running out of moves is a truncation, so it is not terminal."""
    return outcomes > TIMEOUT


def field_widths(observation_size: int) -> dict[str, int]:
    """Return the length of a row in each of the messages' arrays that has rows, by the field's name."""
    widths = dict.fromkeys(("deltas", "targets", "joints", "torques", "actions", "rival_actions"), JOINT_COUNT)
    widths |= dict.fromkeys(("felt", "path", "touches"), JOINT_COUNT) | {"spreads": 6, "guesses": 6 * GUESSES_SENT}
    widths |= dict.fromkeys(("starts", "world_states"), STATE_SIZE)
    return widths | dict.fromkeys(("observations", "next_observations"), observation_size)


class JointDeltas(NamedTuple):
    """A policy to the monitor: the changes of angle (n, 7) that it asks for, in radians."""

    deltas: np.ndarray


class Moves(NamedTuple):
    """Monitor to a back end: RESET to `world_states`, or MOVE to `targets` along straight lines in joint space.

    With touch, a move that may touch the fixed object is a PROBE, and the move back from a touch is a RETREAT.
    """

    worlds: np.ndarray
    targets: np.ndarray  # (n, 7) radians: where each arm is to be afterwards
    world_states: np.ndarray  # for RESET, the rows of a `WorldState`; with touch, also those before a move
    role: int  # whose move it is
    kind: int
    refused: np.ndarray  # (n,) where the monitor has refused the policy's move, so that the arm is only measured

    @classmethod
    def reset(cls, worlds: np.ndarray, states: WorldState) -> Self:
        """Ask for a turn to begin at `states`."""
        return cls(worlds, states.joints, states.rows(), PROTAGONIST, RESET, np.zeros(len(worlds), bool))

    @classmethod
    def move(
        cls, worlds: np.ndarray, targets: np.ndarray, role: int = PROTAGONIST, refused: np.ndarray | None = None
    ) -> Self:
        """Ask for one move in each of `worlds`."""
        if refused is None:
            refused = np.zeros(len(worlds), bool)
        return cls(worlds, targets, _NO_STATES, role, MOVE, refused)


class MoveResults(NamedTuple):
    """A back end to the monitor: what it has measured."""

    joints: np.ndarray  # (n, 7) radians, afterwards
    contacts: np.ndarray  # the pair of bodies that touched on the way, or CLEAR
    clearances: np.ndarray  # the least on the way, in metres
    stamp: float = 0.0  # of the joint state that gave `joints`, by which a bag finds the move's measured path
    torques: np.ndarray = _NO_JOINT_VALUES  # (n, 7) external torques in Nm, less their bias, where they are sensed
    felt: np.ndarray = _NO_JOINT_VALUES  # (n, 7) for a PROBE: where a touch's torques were measured, or else `joints`
    path: np.ndarray = _NO_JOINT_VALUES  # (k, 7) of an arm with touch: its measured way, as far as nothing was felt


class Transitions(NamedTuple):
    """Monitor to trainer: one move in each of `worlds`."""

    worlds: np.ndarray
    observations: np.ndarray
    actions: np.ndarray  # (n, 7) joint deltas, as fractions of the largest
    rewards: np.ndarray  # the task's; zero for the adversary, whom the trainer pays
    next_observations: np.ndarray
    outcomes: np.ndarray
    world_states: np.ndarray  # the rows of the `WorldState` after the move
    contacts: np.ndarray
    clearances: np.ndarray
    distances: np.ndarray  # between the objects' centres, in metres
    rival_actions: np.ndarray = _NO_JOINT_VALUES.astype(np.float32)  # for RIVALS, the adversary's part of the move
    # With touch, what is known after the move. The believed offset in `world_states` is then the mean of the guesses.
    touches: np.ndarray = _NO_JOINT_VALUES  # (n, 7) where a touch brought the arm to rest, or NaN
    spreads: np.ndarray = np.empty((0, 6))  # the standard deviations of the fixed object's offset
    guesses: np.ndarray = np.empty((0, 6 * GUESSES_SENT), np.float32)  # a sample of the offsets that it may have

    @classmethod
    def of_reset(cls, clearances: np.ndarray) -> Self:
        """Return the reply to a request that only resets: no transition, and the least clearances on the way."""
        empty = dict.fromkeys(cls._fields, np.empty(0, np.uint8))
        return cls(**empty)._replace(clearances=clearances)

    @property
    def joints(self) -> np.ndarray:
        """The angles (n, 7) after the move."""
        return self.world_states[:, :JOINT_COUNT].copy()

    @property
    def running(self) -> np.ndarray:
        """Where the turn goes on."""
        return self.outcomes == RUNNING
