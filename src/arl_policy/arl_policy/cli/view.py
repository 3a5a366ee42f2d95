"""`arl view`."""

import argparse
import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from arl_common.errors import InputError
from arl_common.inputs import user_path
from arl_common.optional import require
from arl_common.process import printable
from arl_policy.cli.bag import READING, add_reading_arguments

if TYPE_CHECKING:
    from arl_policy.viewing.animations import Animation
    from rade_sim.scene.schema import Scene

IN_A_GIF = 4
CONDITIONS = ("pose_error", "shield", "touch", "doubt")


class Offer(NamedTuple):
    """An episode's outcome, and what makes its animation if it is shown."""

    outcome: str
    animate: Callable[[], "Animation"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    add = parser.add_argument
    add("source", metavar="RUN|BAG", help="a run folder, a bag, or a folder of trials that holds one")
    add("--starts", metavar="NAME|FILE", help="only these starts (default: unseen ones, and the adversary's)")
    add("--failures", action="store_true", help="only the episodes that do not succeed")
    add("--pose-error", metavar="MM", help="for a run: displace the fixed object, as arl eval does")
    add("--shield", action="store_true", help="for a run: shield the policy, as arl eval does")
    add("--touch", action="store_true", help="for a run: go by touch, as arl eval does, and show the guesses")
    add("--doubt", metavar="MM", help="with --touch, how far the fixed object is looked for")
    add_reading_arguments(parser)
    add("--gif", metavar="FILE", type=Path, help="write an animation, in place of serving the page")
    add("--episodes", metavar="N", type=int, help=f"only the first N (default: all, or {IN_A_GIF} in a GIF)")
    add("--port", metavar="N", type=int, default=8080, help="on 127.0.0.1; the next free one is taken (default 8080)")


def _of_run(given: dict[str, Any]) -> tuple["Scene", list[Offer]]:
    import numpy as np

    from arl_common.terminal import progress_bar
    from arl_policy.evaluation.episodes import Episode, evaluate
    from arl_policy.runs.folder import Run
    from arl_policy.viewing.animations import adversary_paths, episode_animation
    from rade_sim.scene.schema import load_scene

    run = Run(given["source"])
    scene = load_scene(given["scene"]) if "scene" in given else run.scene
    conditions = {name: given[name] for name in CONDITIONS if name in given}
    name = given.get("starts", scene.unseen)
    with progress_bar("Playing", brief=True) as show:
        episodes = evaluate(run, scene.find_starts(name), scene=scene, progress=show, **conditions)

    def offer(title: str, episode: Episode, adversary_path: np.ndarray | None = None) -> Offer:
        return Offer(episode.outcome, functools.partial(episode_animation, scene, title, episode, adversary_path))

    offers = [offer(f"{Path(name).name} {k}", episode) for k, episode in enumerate(episodes)]
    as_trained = "starts" not in given and "scene" not in given
    if as_trained and run.settings.adversary not in ("none", "rarl") and run.checkpoint.exists():
        paths = adversary_paths(run, scene.find_starts("train"))
        episodes = evaluate(run, np.array([path[-1] for path in paths]), **conditions)
        adversarial = [offer(f"train {k} and the adversary", episodes[k], path) for k, path in enumerate(paths)]
        offers = [adversarial[0], *offers, *adversarial[1:]]
    return scene, offers


def _of_bag(given: dict[str, Any]) -> tuple["Scene", list[Offer]]:
    import numpy as np

    from arl_policy.bags.opening import read_and_score
    from arl_policy.evaluation.trial_table import AT_A_START
    from arl_policy.viewing.animations import bag_animation

    if set(CONDITIONS) & set(given):
        raise InputError("--pose-error, --shield, --touch and --doubt are for runs; a bag shows what happened")
    scored = read_and_score(given["source"], *map(given.get, READING))
    scene = scored.rules.scene
    joints = scored.recording.joints
    starts = scene.find_starts(given["starts"]) if "starts" in given else None
    offers = []
    for turn, episode in zip(scored.turns, scored.episodes, strict=True):
        if starts is None or np.abs(starts - joints[turn.origin]).max(1).min() <= AT_A_START:
            offers.append(Offer(episode.outcome, functools.partial(bag_animation, scene, joints, turn, episode)))
    return scene, offers


def main(given: dict[str, Any]) -> None:
    """Serve the page, or write the animation."""
    from arl_common.files import write_atomically
    from arl_common.terminal import progress_bar, working

    require("view")
    gif = given.get("gif")
    count = given.get("episodes", IN_A_GIF if gif else None)
    if (count is not None and count < 1) or not 0 <= given["port"] < 2**16:
        raise InputError("--episodes should be at least 1, and --port from 0 to 65535")
    if gif and gif.suffix.lower() != ".gif":
        raise InputError(f"--gif: {gif} should end in .gif")
    is_run = (user_path(given["source"]) / "run.json").exists()
    scene, offers = _of_run(given) if is_run else _of_bag(given)
    chosen = [make for outcome, make in offers if outcome != "success" or not given.get("failures")][:count]
    if not chosen:
        print(f"Nothing to show: none of the {len(offers)} episodes {'fails' if offers else 'begins there'}.")
        return
    from arl_policy.viewing.render_scene import RenderScene

    with working("Preparing the episodes"):
        shown = [make() for make in chosen]
    if gif:
        from arl_policy.viewing.pictures import animated_gif

        with progress_bar("Drawing", brief=True) as show:
            write_atomically(user_path(gif), animated_gif(RenderScene(scene), shown, show))
        print(printable(f"Animation of {len(shown)} episodes: {gif}"))
        return
    from arl_policy.viewing.page import Page

    page = Page(RenderScene(scene), f"{given['source']}, in the scene {scene.name}", shown, given["port"])
    print(f"{len(shown)} episodes at {page.address}; Ctrl-C ends it.", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        page.serve()
