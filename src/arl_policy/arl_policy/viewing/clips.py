"""Episodes as they are shown: a pose for each frame, from a run or from a bag."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from arl_common.protocol import ADVERSARY
from arl_common.rollout import rollout
from arl_policy.evaluation.episodes import Episode
from arl_policy.runs.folder import Run
from arl_policy.runs.storage import read_arrays
from arl_policy.worlds.scene import training_actor
from rade_sim.backends.registry import KINEMATIC
from rade_sim.collision.geometry import NOMINAL
from rade_sim.planning.free_space import subdivided
from rade_sim.scene.schema import Scene
from rade_sim.task.monitor import Monitor
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings
from rade_sim.task.turns import Turns

if TYPE_CHECKING:
    from arl_policy.bags.turns import Turn

FRAME_RADIANS = 0.02


class Clip(NamedTuple):
    """The adversary moves the arm up to the frame `hand_over`, and the protagonist from there."""

    title: str
    outcome: str
    poses: np.ndarray
    hand_over: int = 0
    displacement: np.ndarray = NOMINAL


def _title(start: str, episode: Episode) -> str:
    detail = " on ".join(episode.contact) if episode.contact else episode.notes.get("cause")
    return f"{start}: {episode.outcome}" + (f" ({detail})" if detail else "")


def episode_clip(scene: Scene, start: str, episode: Episode, lead: np.ndarray | None = None) -> Clip:
    """Return a simulated episode's clip. `lead` is the adversary's path to its start."""
    before = subdivided(episode.path[:1] if lead is None else lead, FRAME_RADIANS)
    poses = np.vstack([before[:-1], subdivided(episode.path, FRAME_RADIANS)])
    placed = displacements(episode.fixed_offset[None], np.array(scene.fixed.centre))
    return Clip(_title(start, episode), episode.outcome, poses, len(before) - 1, placed)


def adversary_paths(run: Run, starts: np.ndarray) -> list[np.ndarray]:
    """Return where the run's adversary, as it was last saved, takes the arm from each start."""
    task = run.settings.task_values() | {"backend": KINEMATIC.name}
    rules = Rules(run.scene, TaskSettings(**task))
    actor, learner = (
        training_actor(ADVERSARY, rules, run.settings),
        read_arrays(run.checkpoint, "schedule/adversary/weights")["schedule"].get("adversary"),
    )
    if learner:
        actor.set_weights(learner["weights"])
    turns = Turns(Monitor(rules, KINEMATIC.open(run.scene, len(starts)), len(starts)), [actor, actor], 0)
    paths = [[start] for start in starts]
    for step in rollout(turns, 0, ADVERSARY, starts, moves=run.settings.adversary_horizon, at_random=not learner):
        for world, joints in zip(step.worlds[step.running], step.joints[step.running], strict=True):
            paths[world].append(joints)
    return list(map(np.array, paths))


def bag_clip(measured: np.ndarray, turn: "Turn", episode: Episode) -> Clip:
    """Return a bag's episode along its measured path, evenly in the joints' travel, so that rests take no frames."""
    joints = measured[turn.origin : max(turn.marks[-1], turn.rest) + 1]
    travel = np.append(0, np.abs(np.diff(joints, axis=0)).max(1, initial=0).cumsum())
    hand_over = turn.marks[0] - turn.origin
    frames = np.union1d(np.unique(travel // FRAME_RADIANS, return_index=True)[1], [hand_over, len(joints) - 1])
    title = _title(episode.notes["start"], episode)
    return Clip(title, episode.outcome, joints[frames], int(frames.searchsorted(hand_over)))
