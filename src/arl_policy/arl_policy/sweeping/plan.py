"""A sweep's file and flags, and the run folders that they ask for."""

import hashlib
import itertools
import math
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from arl_common.declaration import inapplicable
from arl_common.errors import InputError
from arl_common.inputs import Checked, read_yaml, user_path
from arl_policy.runs.fitting import fitted
from arl_policy.runs.folder import Run, check_init
from arl_policy.runs.prerequisites import check_device, check_task
from arl_policy.runs.settings import EXECUTION, SWEEPS, Settings, as_typed, beside, over, resolve
from arl_policy.runs.storage import write_json
from rade_sim.scene.schema import Scene

MAX_RUNS = 10_000

Label = Annotated[str, Field(coerce_numbers_to_str=True)]


class Published(Checked):
    """The thesis's success in percent: mean and standard error."""

    training: tuple[float, float] | None = None
    test: tuple[float, float] | None = None


class Row(NamedTuple):
    """A variant at one point of the grid."""

    settings: Settings
    published: Published


class Sweep(Checked):
    """Each variant, at each point of the grid, with each seed. Variants and the grid override `settings`."""

    title: Label = ""
    seeds: int = Field(5, ge=1, description="how many: seeds 0, 1, ...")
    settings: dict[str, Any] = {}
    variants: dict[Label, dict[str, Any]] = Field({"": {}}, min_length=1)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    published: dict[Label, Published] = {}

    def rows(self, source: str, folder: Path, typed: set[str]) -> dict[str, Row]:
        """Return the rows by their labels. Files are sought in `folder` first, unless `typed`."""
        count = self.seeds * len(self.variants) * math.prod(map(len, self.grid.values()))
        if count > MAX_RUNS:
            raise InputError(f"{source}: asks for {count:,} runs; the limit is {MAX_RUNS:,}")
        if unknown := self.published.keys() - self.variants.keys():
            raise InputError(f"{source}: published: {min(unknown)!r} is none of the variants")
        if twice := self.grid.keys() & set().union(*self.variants.values()):
            key = min(twice)
            raise InputError(f"{source}: {key}: sets the variants apart, so it cannot also be a flag or in the grid")
        rows, idle, asked = {}, [], []
        for (name, variant), values in itertools.product(self.variants.items(), itertools.product(*self.grid.values())):
            point = dict(zip(self.grid, values, strict=True))
            varied = [f"{key}={as_typed(value)}" for key, value in point.items() if len(self.grid[key]) > 1]
            label = ", ".join(filter(None, [name, *varied])) or "default"
            given = over(over(self.settings, variant), point)
            if "seed" in given:
                raise InputError(f"{source}: seed: a sweep sets it; give seeds, their number")
            try:
                settings = resolve(beside(given, folder) | {key: given[key] for key in typed}, all_must_apply=False)
            except InputError as error:
                raise InputError(f"{source}: {label}: {error}") from None
            rows[label] = Row(settings, self.published.get(name, Published()))
            idle.append(inapplicable(settings, given))
            asked.append(given.keys())
        # A setting need not apply to every row for which it is given, but to one.
        for key in sorted(set().union(*asked)):
            lines = [lines.get(key) for lines, keys in zip(idle, asked, strict=True) if key in keys]
            if all(lines):
                raise InputError(f"{source}: {lines[0]}")
        return rows


def plan(
    name_or_file: str | None, flags: dict[str, list[str]], seeds: int | None, out: Path | None
) -> tuple[Path, list[Run]]:
    """Make or reopen every run folder of a sweep. Return the sweep's folder and the runs."""
    name = "grid"
    folder = Path()
    values: dict[str, Any] = {}
    if name_or_file:
        path = SWEEPS.get(name_or_file, user_path(name_or_file))
        if not path.is_file():
            raise InputError(f"{name_or_file!r} is neither a file nor one of {', '.join(SWEEPS)}")
        name, folder = path.stem, path.parent
        values = Sweep.parse(read_yaml(path), path).model_dump()
    elif not flags:
        raise InputError(f"give a sweep file, settings as flags, or one of {', '.join(SWEEPS)}")
    values["grid"] = values.get("grid", {}) | flags
    if seeds:
        values["seeds"] = seeds
    sweep = Sweep.parse(values, name)
    rows = sweep.rows(name, folder, set(flags))
    out = user_path(out or Path("sweeps") / name).absolute()

    # Check everything before making anything.
    for settings, _ in rows.values():
        settings.capabilities.require_in_process()
        check_device(settings)
    scenes = {label: check_task(row.settings) for label, row in rows.items()}
    recipes = {label: fitted(row.settings, scenes[label]) for label, row in rows.items()}
    wanted = {
        out / _folder_name(label) / f"seed-{seed}": (settings.model_copy(update={"seed": seed}), scenes[label])
        for seed in range(sweep.seeds)
        for label, settings in recipes.items()
    }
    existing = {path: _reopen(path, *asked) for path, asked in wanted.items() if (path / "run.json").exists()}
    one_of_each_init = {settings.init: settings for path, (settings, _) in wanted.items() if path not in existing}
    for settings in one_of_each_init.values():
        check_init(settings)

    for path, run in existing.items():
        run.change(run.settings.model_copy(update=wanted[path][0].model_dump(include=EXECUTION)))
    runs = [existing.get(path) or Run.create(settings, path, scene) for path, (settings, scene) in wanted.items()]
    manifest = [
        {"label": label, "folder": _folder_name(label), "published": row.published.model_dump()}
        for label, row in rows.items()
    ]
    write_json(out / f"{name}.sweep.json", {"name": name, "title": sweep.title or name, "rows": manifest})
    return out, runs


def _folder_name(label: str) -> str:
    """Return a safe name that no other label shares."""
    readable = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:60]
    return f"{readable}-{hashlib.sha256(label.encode()).hexdigest()[:6]}"


def _reopen(path: Path, settings: Settings, scene: Scene | None) -> Run:
    """Return an existing run of the sweep, which must be the one that is asked for. Change nothing."""
    run = Run(path)
    free = {"scene", *EXECUTION}
    if settings.adversary == "none":
        free.add("archive")  # it has no effect then, and release 0.1.0 left it true
    for name, value in settings.in_order().items():
        had = getattr(run.settings, name)
        if name not in free and had != value:
            raise InputError(
                f"{path}: was made with {name} {as_typed(had)}, not {as_typed(value)}; choose another --out"
            )
    if scene and (run.scene.identity, run.scene.starts) != (scene.identity, scene.starts):
        raise InputError(f"{path}: was made with another scene; choose another --out")
    if not run.result.exists():  # a finished run is skipped, so it needs no checkpoint
        run.check_resumable()
    return run
