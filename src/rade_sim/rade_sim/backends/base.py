"""What every back end does: it resets worlds and moves their arms, and returns what it has measured."""

import abc

import numpy as np

from rade_sim.task.messages import RESET, MoveResults, Moves
from rade_sim.task.state import WorldState


class Backend(abc.ABC):
    """Call it with the monitor's `Moves`. `worlds` are indices, and the other arrays have a row for each."""

    def __call__(self, moves: Moves) -> MoveResults:
        """Carry out a reset or a move."""
        if moves.kind == RESET:
            return self.reset(moves.worlds, WorldState.from_rows(moves.world_states))
        return self.move(moves.worlds, moves.targets, moves.refused)

    @abc.abstractmethod
    def reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Bring the worlds to `states`. Raise a `ValueError` for a pose of an object that cannot be brought about."""

    @abc.abstractmethod
    def move(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Move along straight lines in joint space to `targets` (n, 7), in radians.

        Where `refused` (n,) is set, the target is where the arm is, and the arm is only measured.
        """


class Simulator(Backend):
    """A back end in this process that resets by setting the joints. It is made as `(scene, worlds, speed, shown)`."""

    joints: np.ndarray  # (worlds, 7) radians, where the arms are
    control_period: float  # seconds of one cycle of the controller that trials embed
    steps_per_cycle: int  # of the simulation, in such a cycle

    @abc.abstractmethod
    def track(self, goals: np.ndarray) -> tuple[str, str] | None:
        """Step the first world towards each of the joints `goals` (n, 7), and return the parts that touched first."""

    def close(self) -> None:
        """Release its processes, servers and other resources. It cannot be used afterwards."""
