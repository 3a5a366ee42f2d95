"""`arl scene check`: whether each start is within the limits, clear, really entangled and escapable."""

import base64
import json
from typing import Any

import jinja2
import numpy as np

from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_common.inputs import user_path
from arl_common.process import printable
from arl_common.tables import Table
from arl_common.terminal import progress_bar
from arl_policy.runs.settings import DATA
from arl_policy.viewing.animations import Animation
from arl_policy.viewing.pictures import close_up
from arl_policy.viewing.render_scene import RenderScene
from rade_sim.planning.free_space import FreeSpace, PlanningError
from rade_sim.planning.planners import OmplPlanner, choose_planner
from rade_sim.planning.starts import APART
from rade_sim.scene.schema import load_scene
from rade_sim.task.entanglement import ENTANGLED, free_shares
from rade_sim.task.margins import Margins
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings

PLANNER_SECONDS = 20.0
NEIGHBOURS = 3


class Checker:
    """Judges starts one after another. A planner may end its way out at a start that is known to have one."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._space = FreeSpace(rules.scene)
        self._planner = OmplPlanner(rules.scene, PLANNER_SECONDS)
        self._escapable = np.empty((0, 7))
        self._train = rules.scene.find_starts("train")

    def judge(self, name: str, start: np.ndarray) -> dict[str, Any]:
        """Return a start's (7,) clearance in metres, the share of pulls that free it, and what is wrong with it."""
        scene, geometry = self._rules.scene, self._rules.geometry
        verdict: dict[str, Any] = {
            "clearance": max(0.0, float(geometry.nearest(start[None]).clearances[0])),
            "free_share": None,
        }
        if problem := self._rules.start_problem(start[None]):
            return verdict | {"problems": [problem[1]]}
        share = float(free_shares(scene, start[None])[0])
        problems = []
        if share >= ENTANGLED:
            problems.append(f"not entangled: {share:.0%} of straight pulls free it")
        if name != "train" and np.abs(self._train - start).max(1).min() < APART:
            problems.append(f"within {APART} rad of a training start")
        try:
            self._escape(start)
        except PlanningError as error:
            problems.append(f"not escapable: {error}")
        return verdict | {"free_share": share, "problems": problems}

    def _escape(self, start: np.ndarray) -> None:
        nearest = self._escapable[np.linalg.norm(self._escapable - start, axis=1).argsort()[:NEIGHBOURS]]
        if all(self._space.violation(np.array([start, known]), Margins(0.001)) for known in nearest):
            self._space.escape(self._planner, start)
        self._escapable = np.vstack([self._escapable, start])


def main(given: dict[str, Any]) -> int:
    """Print a verdict for each set and each bad start, write the page of pictures, and fail if any start is bad."""
    scene = load_scene(given["scene"])
    choose_planner("ompl")  # raises if it is not installed
    page = user_path(given.get("out") or f"{user_path(given['scene']).stem}-starts.html")
    if page.suffix.lower() != ".html":
        raise InputError(f"--out: {page} should end in .html")
    names = [given["starts"]] if "starts" in given else list(scene.starts)
    starts = [(name, k, start) for name in names for k, start in enumerate(scene.find_starts(name))]
    checker = Checker(Rules(scene, TaskSettings.of_an_arm()))
    render_scene = RenderScene(scene)
    verdicts: list[dict[str, Any]] = []
    pictures = []
    with progress_bar("Checking", brief=True) as show:
        for name, k, start in starts:
            show(len(verdicts) / len(starts))
            verdicts.append({"set": name, "index": k, **checker.judge(name, start)})
            pictures.append(
                base64.b64encode(close_up(render_scene, Animation(f"{name} {k}", "", start[None]))).decode()
            )
    template = jinja2.Template((DATA / "starts.html").read_text("utf-8"), autoescape=True, trim_blocks=True)
    write_atomically(page, template.render(name=scene.name, starts=zip(verdicts, pictures, strict=True)))
    bad = [verdict for verdict in verdicts if verdict["problems"]]
    if given.get("json"):
        print(json.dumps({"starts": verdicts}))
    else:
        header = ["Starts", "Good", "Least clearance (mm)", "Most pulls that free one"]
        print(Table("", header, [_row(name, [v for v in verdicts if v["set"] == name]) for name in names]).text())
        for verdict in bad:
            print(printable(f"{verdict['set']}[{verdict['index']}]: {'; '.join(verdict['problems'])}"))
        print(printable(f"Pictures: {page.absolute()}"))
    return 1 if bad else 0


def _row(name: str, verdicts: list[dict[str, Any]]) -> list[str]:
    good = sum(not verdict["problems"] for verdict in verdicts)
    least = min(verdict["clearance"] for verdict in verdicts)
    return [
        name,
        f"{good} of {len(verdicts)}",
        f"{least * 1000:.1f}",
        f"{max(v['free_share'] or 0 for v in verdicts):.1%}",
    ]
