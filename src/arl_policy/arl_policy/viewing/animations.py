"""Episodes as they are shown: the joints in each frame, from a run or from a bag."""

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


class Animation(NamedTuple):
    """The adversary moves the arm up to the frame `hand_over`, and the protagonist from there."""

    title: str
    outcome: str
    joints: np.ndarray  # (frames, 7)
    hand_over: int = 0
    displacement: np.ndarray = NOMINAL  # of the fixed object, as `displacements` gives it
    guesses: np.ndarray | None = None  # with touch, (frames, k, 6) offsets that the fixed object may still have
    touches: tuple[int, ...] = ()  # the frames at which a touch brought the arm to rest


def _title(start: str, episode: Episode) -> str:
    detail = " on ".join(episode.contact) if episode.contact else episode.notes.get("cause")
    return f"{start}: {episode.outcome}" + (f" ({detail})" if detail else "")


def episode_animation(
    scene: Scene, start: str, episode: Episode, adversary_path: np.ndarray | None = None
) -> Animation:
    """Return a simulated episode's animation. `adversary_path` (m, 7) leads to its start."""
    before = subdivided(episode.path[:1] if adversary_path is None else adversary_path, FRAME_RADIANS)
    joints = np.vstack([before[:-1], subdivided(episode.path, FRAME_RADIANS)])
    placed = displacements(episode.fixed_offset[None], np.array(scene.fixed.centre))
    steps = [len(subdivided(episode.path[k : k + 2], FRAME_RADIANS)) - 1 for k in range(len(episode.path) - 1)]
    animation = Animation(_title(start, episode), episode.outcome, joints, len(before) - 1, placed)
    return _with_guesses(animation, episode, np.cumsum([len(before) - 1, *steps]))


def _with_guesses(animation: Animation, episode: Episode, waypoints: np.ndarray) -> Animation:
    """Add what touch had learned by each frame. `waypoints` are the frames of the episode's path."""
    if episode.guesses is None:
        return animation
    reached = waypoints.searchsorted(np.arange(len(animation.joints)), "right") - 1
    guesses = episode.guesses[np.clip(reached, 0, len(episode.guesses) - 1)]
    return animation._replace(guesses=guesses, touches=tuple(waypoints[episode.notes["touches"]].tolist()))


def adversary_paths(run: Run, starts: np.ndarray) -> list[np.ndarray]:
    """Return the waypoints (m, 7) by which the run's adversary, as last saved, takes the arm from each start."""
    task = run.settings.task_values() | {"backend": KINEMATIC.name}
    rules = Rules(run.scene, TaskSettings(**task))
    actor = training_actor(ADVERSARY, rules, run.settings)
    learner = read_arrays(run.checkpoint, "schedule/adversary/weights")["schedule"].get("adversary")
    if learner:
        actor.set_weights(learner["weights"])
    turns = Turns(Monitor(rules, KINEMATIC.open(run.scene, len(starts)), len(starts)), [actor, actor], 0)
    paths = [[start] for start in starts]
    for step in rollout(turns, 0, ADVERSARY, starts, moves=run.settings.adversary_horizon, at_random=not learner):
        for world, joints in zip(step.worlds[step.running], step.joints[step.running], strict=True):
            paths[world].append(joints)
    return list(map(np.array, paths))


def bag_animation(scene: Scene, measured: np.ndarray, turn: "Turn", episode: Episode) -> Animation:
    """Return a bag's episode along its measured path, evenly in the joints' travel, so that rests take no frames."""
    joints = measured[turn.origin : max(turn.marks[-1], turn.rest) + 1]
    travel = np.append(0, np.abs(np.diff(joints, axis=0)).max(1, initial=0).cumsum())
    hand_over = turn.marks[0] - turn.origin
    frames = np.union1d(np.unique(travel // FRAME_RADIANS, return_index=True)[1], [hand_over, len(joints) - 1])
    title = _title(episode.notes["start"], episode)
    offset = episode.notes["belief"]["offset"] if "belief" in episode.notes else episode.fixed_offset
    placed = displacements(np.array([offset]), np.array(scene.fixed.centre))
    animation = Animation(title, episode.outcome, joints[frames], int(frames.searchsorted(hand_over)), placed)
    return _with_guesses(animation, episode, frames.searchsorted(np.array(turn.marks) - turn.origin))
