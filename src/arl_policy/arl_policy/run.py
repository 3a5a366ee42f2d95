"""The run folder: what was asked for, and everything that came of it."""

import contextlib
import functools
import importlib.metadata
import platform
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from arl_policy import LIBRARIES, __version__
from arl_policy.policy import POLICY_FILE
from arl_policy.prerequisites import check_device, check_task
from arl_policy.settings import EXECUTION, Settings, as_file, over, resolve, stored_settings
from arl_policy.storage import read_arrays, write_json
from rade_sim.files import write_atomically
from rade_sim.inputs import InputError, user_path, yaml_text
from rade_sim.scene import Scene, load_scene
from rade_sim.simulator import require_simulator

CHANGEABLE = ("steps", "episodes", *sorted(EXECUTION))  # by a resumed run


def _runs_here(settings: Settings, scene: Scene | None) -> None:
    require_simulator(settings)


class Run:
    """An existing run folder."""

    def __init__(self, path: Path | str) -> None:
        self.path = user_path(path).absolute()
        self.settings = stored_settings(self.path)
        self.policy, self.checkpoint = self.path / POLICY_FILE, self.path / "checkpoint.safetensors"
        self.metrics, self.result = self.path / "metrics.csv", self.path / "result.json"

    @functools.cached_property
    def scene(self) -> Scene:
        """The run's own copy of the scene."""
        if self.settings.env:
            raise InputError(f"{self.path}: was trained on the environment {self.settings.env}, not on a scene")
        return load_scene(self.path / "scene.yaml")

    @classmethod
    def create(cls, settings: Settings, path: Path | str | None = None, scene: Scene | None = None) -> "Run":
        """Make a run folder, by default a new one under ./runs."""
        scene = scene or check_task(settings)
        path = new_folder(path, "runs")
        versions = {"arl": __version__, "python": platform.python_version()}
        versions |= {name: importlib.metadata.version(name) for name in LIBRARIES}
        (path / "settings.yaml").touch(exist_ok=False)  # of two runs that get this far, one fails here
        try:
            if scene:
                scene.save(path / "scene.yaml")
            write_atomically(path / "settings.yaml", yaml_text(as_file(settings)))
            write_json(path / "run.json", {"versions": versions})
        except BaseException:  # half a run would bar the folder to the next try
            shutil.rmtree(path / "meshes", ignore_errors=True)
            for name in ("run.json", "settings.yaml", "scene.yaml"):
                (path / name).unlink(missing_ok=True)
            raise
        return cls(path)

    @classmethod
    def prepare(cls, given: dict[str, Any], check: Callable[[Settings, Scene | None], None] = _runs_here) -> "Run":
        """Return the run that flags or launch arguments ask for: settings, `preset`, `config`, `out` or `resume`.

        `check` may refuse the settings before anything is made.
        """
        given = dict(given)
        out, resume = given.pop("out", None), given.pop("resume", None)
        if resume is None:
            check(settings := resolve(given), scene := check_task(settings))
            check_device(settings)
            return cls.create(settings, out, scene)
        run = cls(resume)
        for name in ["out"] * bool(out) + [name for name in given if name not in CHANGEABLE]:
            raise InputError(f"{name}: cannot be given with resume; allowed: {', '.join(CHANGEABLE)}")
        check(
            settings := Settings.parse(over(run.settings.model_dump(), given), ""), None if settings.env else run.scene
        )
        check_device(settings)
        if run.checkpoint.exists():
            _, steps, episodes = read_arrays(run.checkpoint, only=())["schedule"]["counts"]
            for name, spent in (("steps", steps), ("episodes", episodes)):
                if getattr(run.settings, name) != (total := getattr(settings, name)) and total and total < spent:
                    raise InputError(f"{name}: is the run's total, so should be at least the {spent} that it has had")
        run.change(settings)
        return run

    def change(self, settings: Settings) -> None:
        """Store other values of the CHANGEABLE settings."""
        with self.claimed():
            if settings != self.settings:
                write_atomically(self.path / "settings.yaml", yaml_text(as_file(settings)))
        self.settings = settings

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other processes from writing to this run."""
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.path}: another process is training this run") from None
        with lock:
            yield


def new_folder(path: Path | str | None, parent: str) -> Path:
    """Make an empty folder, by default a new one under `parent`. One that holds anything is left alone."""
    path = user_path(path or f"{parent}/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    if (path / "run.json").exists():
        raise InputError(f"out: {path} already holds a run; resume it, or choose another folder")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"out: {path} exists and is not an empty folder; choose another")
    path.mkdir(parents=True, exist_ok=True)
    return path
