"""What the benchmarks share: a core of their own, scratch folders, and runs of the real commands."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tabulate import tabulate

from rade_sim.planning.free_space import FreeSpace
from rade_sim.planning.starts import StartMaker
from rade_sim.scene.schema import Scene

Result = TypeVar("Result")

RUN = str(Path(__file__).parents[1] / "run")
ARL = [sys.executable, "-m", "arl_policy"]
_SCRATCH = tempfile.TemporaryDirectory(prefix="arl-benchmark-")


def scratch() -> Path:
    """Return a new empty folder, which is removed at exit."""
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


def on_one_core(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` in a new process that has only this machine's first core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()
    finally:
        os.sched_setaffinity(0, cores)


def training_command(graph: bool, out: Path, **settings: object) -> list[str]:
    """Return `./run train` or `./run arl train` with these settings."""
    given = {"out": out, **settings}
    if graph:
        return [RUN, "train", *(f"{name}:={value}" for name, value in given.items())]
    return [RUN, "arl", "train", *(f"--{name.replace('_', '-')}={value}" for name, value in given.items())]


def timed(command: list[str]) -> float:
    """Run a command quietly, and return its seconds by the clock."""
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - began


def result(run: Path) -> dict[str, Any]:
    """Return a finished run's result.json."""
    return json.loads((run / "result.json").read_text())


def fresh_starts(scene: Scene, count: int) -> np.ndarray:
    """Return new starts (count, 7) of the validation set's kind.

    The reference's set came of walks from its training and test starts. Another scene's may lie all along its way out.
    """
    sets = ("train", "test") if scene.name == "s_hook" else ("validation",)
    origins = np.vstack([scene.find_starts(name) for name in sets])
    return StartMaker(FreeSpace(scene), np.random.default_rng(5)).like(origins, count, scene.find_starts("validation"))


def show(header: list[str], rows: list[list[object]]) -> None:
    """Print a Markdown table."""
    print(tabulate(rows, header, "pipe", disable_numparse=True), flush=True)
