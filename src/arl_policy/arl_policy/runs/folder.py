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

from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_common.inputs import read_yaml, user_path, yaml_text
from arl_policy import LIBRARIES, __version__
from arl_policy.runs.fitting import announce, fitted
from arl_policy.runs.integrity import check_settings_whole, check_unchanged, fingerprint
from arl_policy.runs.policy_file import POLICY_FILE
from arl_policy.runs.prerequisites import check_device, check_task
from arl_policy.runs.record import CHECKPOINT_FILE, RECORD_FILE, Record, Save, spent
from arl_policy.runs.settings import EXECUTION, Settings, as_file, over, resolve, stored_settings
from arl_policy.runs.storage import read_arrays
from rade_sim.scene.schema import Scene, load_scene

CHANGEABLE = ("steps", "episodes", *sorted(EXECUTION))  # by a resumed run
LOCK_FILE = ".lock"


def _runs_here(settings: Settings, scene: Scene | None) -> None:
    settings.capabilities.require_in_process()


class Run:
    """An existing run folder."""

    def __init__(self, path: Path | str) -> None:
        self.path = user_path(path).absolute()
        self.settings = stored_settings(self.path)
        check_settings_whole(self.path, self.settings)
        self.policy, self.checkpoint = self.path / POLICY_FILE, self.path / CHECKPOINT_FILE
        self.metrics, self.result = self.path / "metrics.csv", self.path / "result.json"

    @functools.cached_property
    def scene(self) -> Scene:
        """The run's own copy of the scene."""
        if self.settings.env:
            raise InputError(f"{self.path}: was trained on the environment {self.settings.env}, not on a scene")
        return load_scene(self.path / "scene.yaml")

    @property
    def _scene_if_any(self) -> Scene | None:
        return None if self.settings.env else self.scene

    def unfinished(self) -> str | None:
        """Return a sentence which says that the policy has not had all its training, or None if it has."""
        if self.result.exists():
            return None
        try:
            had = spent(self.path)
        except InputError:  # the policy can be used without the checkpoint
            had = None
        if had is None:  # a policy that was passed on with only its settings and scene is taken to be finished
            return f"The run {self.path} is unfinished: it has no result." if self.metrics.exists() else None
        totals = {name: getattr(self.settings, name) for name in had if getattr(self.settings, name)}
        if any(had[name] >= total for name, total in totals.items()):
            return None
        shares = " and ".join(f"{had[name]:,} of its {total:,} {name}" for name, total in totals.items())
        return f"The run {self.path} is unfinished: its policy has had {shares}."

    @classmethod
    def create(cls, settings: Settings, path: Path | str | None = None, scene: Scene | None = None) -> "Run":
        """Make a run folder, by default a new one under ./runs."""
        scene = scene or check_task(settings)
        settings = fitted(settings, scene)
        path = new_folder(path, "runs")
        versions = {"arl": __version__, "python": platform.python_version()}
        versions |= {name: importlib.metadata.version(name) for name in LIBRARIES}
        (path / "settings.yaml").touch(exist_ok=False)  # of two runs that get this far, one fails here
        try:
            if scene:
                scene.save(path / "scene.yaml")
            write_atomically(path / "settings.yaml", yaml_text(as_file(settings)))
            Record(versions=versions, settings=as_file(settings), scene=fingerprint(scene)).write(path)
        except BaseException:  # half a run would bar the folder to the next try
            shutil.rmtree(path / "meshes", ignore_errors=True)
            for name in (RECORD_FILE, "settings.yaml", "scene.yaml"):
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
            settings = resolve(given)
            scene = check_task(settings)
            check(settings, scene)
            check_device(settings)
            check_init(settings)
            run = cls.create(settings, out, scene)
            announce(run.settings, scene)
            return run
        run = cls(resume)
        refused = ["out"] if out else [name for name in given if name not in CHANGEABLE]
        if refused:
            raise InputError(f"{refused[0]}: cannot be given with resume; allowed: {', '.join(CHANGEABLE)}")
        run.check_resumable()
        settings = Settings.parse(over(run.settings.model_dump(), given), "")
        check(settings, run._scene_if_any)
        check_device(settings)
        for name, had in (spent(run.path) or {}).items():
            total = getattr(settings, name)
            if total and total != getattr(run.settings, name) and total < had:
                raise InputError(f"{name}: is the run's total, so should be at least the {had} that it has had")
        run.change(settings)
        return run

    def check_unchanged(self) -> None:
        """Raise an `InputError` unless the settings, the scene, the checkpoint and the policy are the run's own."""
        check_unchanged(self.path, self.settings, self._scene_if_any)

    def check_resumable(self) -> None:
        """Raise an `InputError` unless training can go on without losing or relabelling anything. Change nothing."""
        # A run that is being trained is in flux, and is refused for that. One without a lock file is not given one.
        with self.claimed() if (self.path / LOCK_FILE).exists() else contextlib.nullcontext():
            trained = [path.name for path in (self.policy, self.result, self.metrics) if path.exists()]
            if trained and not self.checkpoint.exists():
                raise InputError(
                    f"{self.path}: has no {CHECKPOINT_FILE} to go on from, and beginning again would overwrite "
                    f"{trained[0]}; restore the checkpoint, or train anew in another folder"
                )
            self.check_unchanged()
        if not self.checkpoint.exists():
            check_init(self.settings)

    def change(self, settings: Settings) -> None:
        """Store other values of the CHANGEABLE settings."""
        with self.claimed():
            if settings != self.settings:
                write_atomically(self.path / "settings.yaml", yaml_text(as_file(settings)))
                record = Record.read(self.path)
                if record.settings:
                    record.write(self.path, settings=as_file(settings))
        self.settings = settings

    def complete_record(self) -> None:
        """Record the settings, the scene and the last save as they stand, if the run was made without a record."""
        record = Record.read(self.path)
        if record.settings:
            return
        saves = []
        if had := spent(self.path):
            state = read_arrays(self.checkpoint, only="schedule/protagonist/weights")
            saves.append(Save.of(self.checkpoint.read_bytes(), state["schedule"]["protagonist"]["weights"], **had))
        written = read_yaml(self.path / "settings.yaml")
        record.write(self.path, settings=written, scene=fingerprint(self._scene_if_any), saves=saves)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other processes from writing to this run."""
        try:
            lock = FileLock(self.path / LOCK_FILE).acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.path}: another process is training this run") from None
        with lock:
            yield


def check_init(settings: Settings) -> None:
    """Raise an `InputError` unless the `init` run, if there is one, has its own checkpoint to begin from."""
    if not settings.init:
        return
    try:
        earlier = Run(settings.init)
        if not earlier.checkpoint.exists():
            raise InputError(f"{earlier.path}: has no {CHECKPOINT_FILE}, which holds the networks to begin from")
        earlier.check_unchanged()
    except InputError as error:
        raise InputError(f"init: {error}") from None


def new_folder(path: Path | str | None, parent: str) -> Path:
    """Make an empty folder, by default a new one under `parent`. One that holds anything is left alone."""
    path = user_path(path or f"{parent}/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    if (path / RECORD_FILE).exists():
        raise InputError(f"out: {path} already holds a run; resume it, or choose another folder")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"out: {path} exists and is not an empty folder; choose another")
    path.mkdir(parents=True, exist_ok=True)
    return path
