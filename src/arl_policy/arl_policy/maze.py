"""`Maze-v0`: a point in six rooms that narrow doors join. It offers everything that ARL can use of an environment."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

ROOM, DOOR, MAX_DELTA, GOAL_RADIUS = 0.5, 0.125, 0.125, 0.1
COLUMNS, ROWS, GOAL = 3, 2, (0.25, 0.25)
MOVE_COST = 0.01
# For each axis, the walls that a move along it can meet, and the middles of their doors.
#
#   +-----+-----+-----+
#   |  S  D     D     |     G is the goal, S a room with training starts, and D a door.
#   +--D--+-----+--D--+     The room at the lower right is two doors from the goal by the
#   |  G  D  S  D     |     lower way, and the one above it is three by either.
#   +-----+-----+-----+
DOORS = ({0.5: (0.25, 0.875), 1.0: (0.125, 0.625)}, {0.5: (0.25, 1.375)})
SIZE = (COLUMNS * ROOM, ROWS * ROOM)
_SKIN = 1e-6


def _walls() -> list[list[list[float]]]:
    segments = []
    for axis, walls in enumerate(DOORS):
        for place, doors in ({0.0: (), SIZE[axis]: ()} | walls).items():
            edges = [0.0, *(door + side * DOOR / 2 for door in doors for side in (-1, 1)), SIZE[1 - axis]]
            for ends in np.reshape(edges, (-1, 2)).tolist():
                segments.append([[place, end] if axis == 0 else [end, place] for end in ends])
    return segments


def _grid(per_room: int) -> np.ndarray:
    ticks = [(np.arange(rooms * per_room) + 0.5) * ROOM / per_room for rooms in (COLUMNS, ROWS)]
    return np.stack(np.meshgrid(*ticks), -1)


class Maze(gymnasium.Env[np.ndarray, np.ndarray]):
    """An action is a move along x, then along y, each stopped by a wall. Reaching the goal pays 1."""

    starts = np.array([[0.65, 0.15], [0.85, 0.35], [0.15, 0.65], [0.35, 0.85]])
    test_starts = _grid(4)[(_grid(4) > ROOM).any(2)]  # all over the five other rooms
    value_range = (-0.5, 1.0)
    survey, walls = _grid(10), _walls()

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-3, 3, (2,)), Box(-1, 1, (2,))
        self._place = [0.0, 0.0]

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        x, y = self._place
        info = {"state": (x, y), "is_success": math.dist((x, y), GOAL) < GOAL_RADIUS}
        return np.array((4 * x - 3, 4 * y - 2), np.float32), info

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Begin at a training start, or at the point `options["start"]`."""
        super().reset(seed=seed)
        self._place = list(map(float, options["start"] if options else self.np_random.choice(self.starts)))
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Move by `action` (2,), in shares of MAX_DELTA. A move that does not reach the goal costs MOVE_COST."""
        place = self._place
        for axis, share in enumerate(action.tolist()):
            here = place[axis]
            there = min(max(here + MAX_DELTA * min(max(share, -1), 1), _SKIN), SIZE[axis] - _SKIN)
            for wall, doors in DOORS[axis].items():
                if (here < wall) != (there < wall) and all(abs(place[1 - axis] - door) > DOOR / 2 for door in doors):
                    there = wall - _SKIN if here < wall else wall + _SKIN
            place[axis] = there
        observation, info = self._observe()
        return observation, 1.0 if info["is_success"] else -MOVE_COST, info["is_success"], False, info


gymnasium.register("Maze-v0", entry_point="arl_policy.maze:Maze", max_episode_steps=50)
