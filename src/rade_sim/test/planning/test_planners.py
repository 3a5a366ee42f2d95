"""`planner:=auto`, against planners that crash, hang and find nothing."""

import contextlib
import multiprocessing

import numpy as np
import pytest

from rade_sim.planning import planners
from rade_sim.planning.free_space import PlanningError
from rade_sim.planning.planners import PlannerProcess, choose_planner
from rade_sim.task.margins import Margins

QUESTION = np.zeros(7), np.ones(7), Margins(0.003)
PLUG_IN = """
import os, time
import numpy as np

class Planner:
    def __init__(self, scene, seconds):
        {load}

    def plan(self, start, goal, margins):
        {plan}
"""
CRASH, HANG, DETOUR = "os.kill(os.getpid(), 9)", "time.sleep(600)", "return np.array([start, start - 1, goal])"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a plug-in. Those of the environment, and OMPL, count as missing."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(planners, "find_spec", lambda name: (tmp_path / f"{name}.py").exists())

    def write(name, plan, load="pass"):
        (tmp_path / f"{name}.py").write_text(PLUG_IN.format(plan=plan, load=load))
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[rade_sim.planners]\n{name} = {name}:Planner\n")

    return write


def test_auto_tries_ompl_first(install, tmp_path):
    install("a_plug_in", DETOUR)
    assert choose_planner() == "a_plug_in"
    (tmp_path / "ompl.py").touch()
    assert choose_planner() == "ompl"


def test_auto_passes_over_planners_that_crash_or_find_nothing_and_does_not_ask_the_crashed_again(
    install, scene, tmp_path
):
    install("a_dies_loading", DETOUR, load=CRASH)
    install("b_dies_planning", CRASH)
    install("c_finds_nothing", "return None")
    install("d_works", DETOUR)
    with contextlib.closing(PlannerProcess("auto", scene)) as planner:
        assert planner.plan(*QUESTION)[:, 0].tolist() == [0, -1, 1]
        (tmp_path / "a_dies_loading.py").write_text(PLUG_IN.format(plan="return np.array([start, goal])", load="pass"))
        assert planner.plan(*QUESTION)[:, 0].tolist() == [0, -1, 1]


def test_auto_ends_a_planner_that_hangs_and_asks_the_next(install, scene):
    install("a_hangs", HANG)
    install("b_works", DETOUR)

    def be_patient_with_the_next():
        planner._patience = 600

    others = set(multiprocessing.active_children())
    with contextlib.closing(PlannerProcess("auto", scene, idle=be_patient_with_the_next)) as planner:
        planner.start()
        [hung] = set(multiprocessing.active_children()) - others
        planner._patience = 0.1
        assert planner.plan(*QUESTION)[:, 0].tolist() == [0, -1, 1]
        assert not hung.is_alive()


def test_a_crash_of_the_only_planner_refuses_that_path_alone(install, scene):
    install("only", f"return np.array([start, goal]) if margins.nominal else {CRASH}")
    with contextlib.closing(PlannerProcess("auto", scene)) as planner:
        with pytest.raises(PlanningError, match="the only planner has crashed"):
            planner.plan(*QUESTION[:2], Margins(0))
        assert len(planner.plan(*QUESTION)) == 2
        planner._process.kill()  # between two questions
        planner._process.join()
        assert len(planner.plan(*QUESTION)) == 2
