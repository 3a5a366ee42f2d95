"""What every back end does: it resets worlds and moves their arms, and returns what it has measured."""

import abc

import numpy as np

from rade_sim.task.messages import PROBE, RESET, RETREAT, MoveResults, Moves
from rade_sim.task.state import WorldState


class Backend(abc.ABC):
    """Call it with the monitor's `Moves`. `worlds` are indices, and the other arrays have a row for each."""

    def __call__(self, moves: Moves) -> MoveResults:
        """Carry out a reset or a move."""
        if moves.kind == RESET:
            return self.reset(moves.worlds, WorldState.from_rows(moves.world_states))
        if moves.kind == PROBE:
            return self.probe(moves.worlds, moves.targets, moves.refused)
        if moves.kind == RETREAT:
            return self.retreat(moves.worlds, moves.targets)
        return self.move(moves.worlds, moves.targets, moves.refused)

    @abc.abstractmethod
    def reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Bring the worlds to `states`. Raise a `ValueError` for a pose of an object that cannot be brought about."""

    @abc.abstractmethod
    def move(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Move along straight lines in joint space to `targets` (n, 7), in radians.

        Where `refused` (n,) is set, the target is where the arm is, and the arm is only measured.
        """

    def probe(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Move as `move` does, but slowly, and stop on the line once a touch of the fixed object is sensed.

        The result's contact is then a pair of the held and the fixed object, and it has `felt` and any `torques`.
        """
        raise NotImplementedError(f"{type(self).__name__} senses no touch")

    def retreat(self, worlds: np.ndarray, targets: np.ndarray) -> MoveResults:
        """Go back from a touch to `targets` (n, 7), which are on the line of the probe. No touch is sensed."""
        raise NotImplementedError(f"{type(self).__name__} senses no touch")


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
