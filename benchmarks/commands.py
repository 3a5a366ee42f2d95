"""Each command on a usual input and on a large one: its seconds, and its terminal's longest silence."""

import contextlib
import os
import pty
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from arl_common.inputs import read_yaml, yaml_text
from benchmarks.harness import ARL, RUN, scratch, show, timed
from rade_sim.scene.schema import PACKAGED, load_scene

FIXTURES = Path(__file__).parents[1] / "test" / "fixtures"
TRAINED = FIXTURES / "trained"
_ACTING = """import sys, gymnasium, rade_sim, arl_policy.api as api
policy, (observation, _) = api.load_policy(sys.argv[1]), gymnasium.make("Rade-v0").reset(seed=0)
for _ in range(int(sys.argv[2])): policy(observation)"""


def watched(command: Sequence[object], folder: Path, until: str | None = None) -> str:
    """Run a command at a terminal, to its end or `until` it prints some words. Return the two times."""
    near, far = pty.openpty()
    words, environment = list(map(str, command)), os.environ | {"TERM": "xterm"}
    times, text = [time.perf_counter()], b""
    with subprocess.Popen(words, cwd=folder, env=environment, stdin=far, stdout=far, stderr=far) as process:
        os.close(far)
        with (
            os.fdopen(near, "rb", buffering=0) as terminal,
            contextlib.suppress(OSError),
        ):  # which is how a terminal ends
            while not (until and until.encode() in text):
                text += terminal.read(1 << 16)
                times.append(time.perf_counter())
            process.terminate()
        times += [] if until else [time.perf_counter()]
    if b"Traceback" in text or (process.returncode not in (0, 1) and not until):  # 1: a scene has a bad start
        sys.exit(text.decode())
    return f"{times[-1] - times[0]:.1f} ({np.diff(times).max():.1f})"


def _starts(folder: Path, count: int) -> str:
    """Write the validation starts over and over, each time a little displaced."""
    poses = np.resize(load_scene().find_starts("validation"), (count, 7))
    poses += np.random.default_rng(0).uniform(-0.001, 0.001, poses.shape)
    (folder / f"{count}.yaml").write_text(yaml_text({"starts": poses.round(5).tolist()}))
    return f"{count}.yaml"


def _runs(folder: Path, count: int) -> str:
    """Copy one thesis run as ten seeds of each of several settings."""
    if not (first := folder / "thesis").exists():
        timed([*ARL, "train", "--preset=thesis-sac", "--updates-per-step=0.1", "--worlds=50", f"--out={first}"])
    settings = read_yaml(first / "settings.yaml")
    for number in range(count):
        copy = folder / f"{count} runs" / str(number)
        shutil.copytree(first, copy, ignore=shutil.ignore_patterns("checkpoint*", "tensorboard"))
        (copy / "settings.yaml").write_text(yaml_text(settings | {"seed": number % 10, "k": 1 + number // 10}))
    return f"{count} runs"


def _finished(folder: Path, steps: int) -> Path:
    """Make a run with so many stored moves."""
    timed([*ARL, "train", f"--steps={steps}", "--updates-per-step=0.001", f"--out={folder / str(steps)}"])
    return folder / str(steps)


def _scene(folder: Path, count: int) -> list[object]:
    """Write a packaged scene with only its training starts, and return the flags that ask for `count` more."""
    values = read_yaml(PACKAGED["hanger_in_basket"])
    (folder / f"scene-{count}.yaml").write_text(yaml_text(values | {"starts": {"train": values["starts"]["train"]}}))
    return [f"scene-{count}.yaml", "--validation", count]


def _cases(folder: Path) -> Iterator[tuple[str, Sequence[Sequence[object]], str | None]]:
    arl, view = [RUN, "arl"], [RUN, "arl", "view", TRAINED]
    starts = {count: _starts(folder, count) for count in (4, 40, 100, 10_000)}
    yield "`arl --help`; `arl doctor`", [[*arl, "--help"], [*arl, "doctor"]], None
    yield (
        "`arl eval`, 100 and 10,000 starts",
        [[*arl, "eval", TRAINED, "--starts", starts[n]] for n in (100, 10_000)],
        None,
    )
    runs = [_finished(folder, steps) for steps in (50_000, 500_000)]
    yield (
        "`arl train --resume`, 50,000 and 500,000 stored moves",
        [[*arl, "train", "--resume", run] for run in runs],
        None,
    )
    reports = [[*arl, "report", _runs(folder, n), "--out", f"report-{n}"] for n in (30, 300)]
    yield "`arl report`, 30 and 300 runs", reports, None
    pages = [[*view, "--port", 0, "--starts", starts[n]] for n in (100, 10_000)]
    yield "`arl view` until it serves, 100 and 10,000 starts", pages, "Ctrl-C ends it"
    yield "`arl view --gif`, 4 and 40 episodes", [[*view, "--gif", "a.gif", "--episodes", n] for n in (4, 40)], None
    yield (
        "`arl scene starts`, 100 and 1,000",
        [[*arl, "scene", "starts", *_scene(folder, n)] for n in (100, 1000)],
        None,
    )
    yield "`arl scene check` of those", [[*arl, "scene", "check", f"scene-{n}.yaml"] for n in (100, 1000)], None
    rehearsal = [RUN, "deploy", f"policy:={TRAINED}", "trials:=1", "attended:=false", "record:=true"]
    rehearsals = [[*rehearsal, f"starts:={starts[n]}", f"out:=trials-{n}"] for n in (4, 40)]
    yield "`./run deploy`, 4 and 40 starts", rehearsals, None
    yield "`arl bag eval` of those", [[*arl, "bag", "eval", f"trials-{n}"] for n in (4, 40)], None
    replays = [[RUN, "replay", f"bag:=trials-{n}", "rviz:=false", "rate:=100"] for n in (4, 40)]
    yield "`./run replay` of those, until the first episode ends", replays, "Episode 0"
    acting = [[sys.executable, "-c", _ACTING, TRAINED, n] for n in (1000, 10_000)]
    yield "`load_policy`, and 1,000 and 10,000 actions", acting, None


def main() -> None:
    """Print a row for each, with warm caches."""
    rows: list[list[object]] = []
    folder = scratch()
    watched([RUN, "arl", "view", TRAINED, "--gif", "a.gif", "--episodes", 1], folder)
    for name, commands, until in _cases(folder):
        rows.append([name, *(watched(command, folder, until) for command in commands)])
        print(*rows[-1], flush=True)
    show(["Seconds (longest silence)", "Usual", "Large"], rows)
