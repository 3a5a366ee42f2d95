"""What the parts of the graph tell each other. Each mirrors the message of that name in `arl_interfaces`.

Arrays have one row for each world concerned, and `worlds` holds those worlds' indices.
"""

import enum
from typing import NamedTuple

import numpy as np

PROTAGONIST, ADVERSARY, SCOUT = 0, 1, 2  # a scout is the adversary on a random walk that a refused move does not end
RIVALS = 3  # both at once: the adversary's delta is added to the protagonist's
ROLES = ("protagonist", "adversary")
IDLE, STOPPED = "idle", "stopped"  # the states of `ArmStatus` in which the arm keeps nobody waiting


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


class Aborted(OSError):  # noqa: N818 (named for the outcome)
    """An arm was stopped, so its move has no result. The message is the cause, and a message's `fault`."""


class EpisodeRequest(NamedTuple):
    """Trainer to monitor: let `role` make its move number `move` (from 1) in each world where its turn goes on.

    Move 0 only takes the arms to `starts`. Its reply holds only `clearances`, the least on the way there.
    """

    episode: int
    role: int
    move: int
    weights_version: int
    starts: np.ndarray  # (n, 7) to reset to first; empty to go on from where the arms are
    rival_version: int = 0  # of the adversary's weights, for RIVALS


class Observations(NamedTuple):
    """Monitor to a policy. `attempt` counts the moves that the shield has turned down in this step."""

    episode: int
    weights_version: int
    attempt: int
    observations: np.ndarray


class JointDeltas(NamedTuple):
    """A policy to the monitor: the changes of angle (n, 7) that it asks for, in radians."""

    deltas: np.ndarray


class Moves(NamedTuple):
    """Monitor to a back end: go to `targets` in a straight line, or, with `offsets`, begin a turn there."""

    worlds: np.ndarray
    targets: np.ndarray
    offsets: np.ndarray  # (n, 6) true offsets of the fixed object; empty for an ordinary move
    role: int = PROTAGONIST


class MoveResults(NamedTuple):
    """A back end to the monitor: where the arms are, which pair touched on the way, and the least clearance."""

    joints: np.ndarray
    contacts: np.ndarray
    clearances: np.ndarray
    stamp: float = 0.0  # of the joint state that gave `joints`, by which a bag finds the move's measured path


class Transitions(NamedTuple):
    """Monitor to trainer: one move in each of `worlds`. Actions are deltas as fractions of the step.

    For RIVALS, `actions` has the protagonist's rows and then the adversary's, each before they were added.
    """

    worlds: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray  # the task's; zero for the adversary, whom the trainer pays
    next_observations: np.ndarray
    outcomes: np.ndarray
    states: np.ndarray  # the joints after the move; a world can be reset to them
    contacts: np.ndarray
    clearances: np.ndarray
    distances: np.ndarray


class Weights(NamedTuple):
    """Trainer to a policy: the actor's flat parameters. Version 0, never sent, is uniformly random moves."""

    version: int
    weights: np.ndarray
