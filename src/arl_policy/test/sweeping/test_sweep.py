import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from distributed import Client

from arl_common.errors import InputError
from arl_policy.cli import sweep as command
from arl_policy.runs.folder import Run
from arl_policy.runs.settings import SWEEPS
from arl_policy.sweeping.plan import plan
from arl_policy.training.trainer import Trainer

TINY = ["--episodes", "12", "--warmup", "8"]
THESIS_COLUMNS = ["Setting", "Seeds", "Training", "Published training", "Training return", "Test", "Published test"]


@contextlib.contextmanager
def running(*words, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, words)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def cluster(folder, until):
    """A real scheduler and two workers on loopback."""
    file, loopback = (
        folder / "scheduler.json",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(running("dask", "scheduler", "--port", 0, "--scheduler-file", file, *loopback))
        address = json.loads(until(lambda: file.exists() and file.read_text()))["address"]
        workers = [
            stack.enter_context(running("dask", "worker", address, "--nthreads", 1, "--no-nanny", *loopback))
            for _ in range(2)
        ]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=300)
        yield address, workers


def test_every_named_sweep_runs_and_its_report_has_the_thesis_columns(arl, tmp_path, until):
    assert {f"table-4.{number}" for number in (1, 2, 3, 5, 6, 7, 8, 9)} <= set(SWEEPS)
    with cluster(tmp_path, until) as (address, _):
        for name in SWEEPS:
            brief = {"episodes": 12, "warmup": 8, "worlds": 4, "k_adversary": 4, "updates_per_step": 0.25}
            flags = {key: [str(value)] for key, value in (brief | {"compile": False}).items()}
            given = {"sweep": name, "seeds": 1, "scheduler": address, "out": tmp_path / "all" / name}
            assert command.main(given | flags) == 0
    arl("report", "all")
    sections = (tmp_path / "report" / "tables.md").read_text().split("## ")[1:]
    assert len(sections) == len(SWEEPS)
    shown = []
    for section in sections:
        header, _, *rows = (
            [cell.strip() for cell in line.split("|")[1:-1]] for line in section.split("\n\n")[2].splitlines()
        )
        assert header[:7] == THESIS_COLUMNS or not section.startswith("Table")
        assert all(row[1] == "1" for row in rows)
        shown += [(row[2], row[header.index("Training return")], row[header.index("Test")]) for row in rows]
    results = [json.loads(file.read_text()) for file in tmp_path.glob("all/*/*/*/result.json")]
    stored = [
        (
            f"{100 * result['training']['success']:.1f}",
            f"{result['training']['protagonist_return']:.2f}",
            f"{result['sampled_test']['successes']:.1f}",  # of 100 episodes
        )
        for result in results
    ]
    assert sorted(shown) == sorted(stored)
    assert len(set(shown)) > len(SWEEPS)
    assert "39.7 ± 5.3" in next(section for section in sections if section.startswith("Table 4.1"))


def test_a_killed_worker_costs_no_run_and_changes_no_result(tmp_path, until, learned):
    given = {"preset": "thesis-sac", "episodes": 800, "save_seconds": 0.2}
    flags = [word for name, value in given.items() for word in (f"--{name.replace('_', '-')}", value)]
    with (
        cluster(tmp_path, until) as (address, workers),
        running("arl_policy", "sweep", *flags, "--seeds", 3, "--scheduler", address, "--out", tmp_path / "s") as sweep,
    ):

        def frozen_in_a_run():
            for process in map(psutil.Process, (worker.pid for worker in workers)):
                process.suspend()
                until(lambda process=process: process.status() == psutil.STATUS_STOPPED)
                for lock in (Path(file.path) for file in process.open_files() if file.path.endswith("/.lock")):
                    if lock.with_name("checkpoint.safetensors").exists() and not lock.with_name("result.json").exists():
                        return process, lock.parent
                process.resume()
            return None

        victim, cut = until(frozen_in_a_run)
        victim.kill()
        assert sweep.wait(600) == 0
    assert len(list(tmp_path.glob("s/*/*/result.json"))) == 3
    alone = Run.prepare(given | {"seed": Run(cut).settings.seed, "out": tmp_path / "alone"})
    Trainer(alone).train()
    assert learned(cut) == learned(alone.path)


def test_a_restart_skips_finished_runs_and_a_failed_run_stops_no_other(arl, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "settings: {preset: thesis-sac}\nvariants: {good: {}, bad: {learning_rate: 1e30}}\n"
    )
    first = arl("sweep", "mine.yaml", *TINY, "--seeds", 1, status=1)
    assert "Estimate: up to about" in first.stdout
    assert "is not finite" in first.stderr
    [result] = tmp_path.glob("sweeps/mine/good-*/*/result.json")
    stamp = result.stat().st_mtime_ns
    assert "4 runs" in (second := arl("sweep", "mine.yaml", *TINY, "--seeds", 2, status=1).stdout)
    assert "1 finished, 3 to do" in second
    assert result.stat().st_mtime_ns == stamp
    assert "was made with episodes 12, not 10000" in arl("sweep", "mine.yaml", status=2).stderr


def test_ctrl_c_at_the_terminal_saves_the_run_under_way_and_prints_no_traceback(tmp_path, until):
    words = ["--preset", "thesis-sac", "--episodes", "100000000", "--save-seconds", "9999", "--seeds", "2"]
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "start_new_session": True}
    (tmp_path / "patient.py").write_text(
        "from arl_policy.cli.main import main\nif __name__ == '__main__':\n"
        " from arl_policy.sweeping import cluster\n cluster.SAVING_SECONDS = 100\n raise SystemExit(main())"
    )
    with running("patient", "sweep", *words, "--workers", 1, **options) as sweep:
        until(lambda: list(tmp_path.rglob("tensorboard")))
        os.killpg(sweep.pid, signal.SIGINT)
        assert "Traceback" not in sweep.communicate(timeout=120)[1]
    assert sweep.returncode == 130
    assert [path.parent.name for path in tmp_path.rglob("checkpoint.safetensors")] == ["seed-0"]


def test_slurm_jobs_are_submitted_and_do_the_work(arl, tmp_path):
    # Stand-ins that run the job script here, with the process group's number as the job's.
    (tmp_path / "sbatch").write_text(
        '#!/bin/bash\ncp "$1" job.sh\nsetsid bash job.sh &>job.log &\necho "Submitted batch job $!"\n'
    )
    (tmp_path / "scancel").write_text('#!/bin/bash\nkill -9 -- "-$1" || true\n')
    for name in ("sbatch", "scancel"):
        (tmp_path / name).chmod(0o755)
    (tmp_path / "jobqueue.yaml").write_text(
        "jobqueue: {slurm: {queue: short, scheduler-options: {host: 127.0.0.1, dashboard_address: '127.0.0.1:0'},"
        " worker-extra-args: [--host, 127.0.0.1, --no-dashboard, --dashboard-address, '127.0.0.1:0']}}"
    )
    environment = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "DASK_CONFIG": str(tmp_path / "jobqueue.yaml"),
    }
    done = arl("sweep", "--preset", "thesis-sac", *TINY, "--seeds", 2, "--slurm", 1, env=environment)
    assert "2 of 2 runs are finished" in done.stdout
    assert "#SBATCH -p short" in (tmp_path / "job.sh").read_text()


def test_a_plan_is_every_variant_at_every_point_with_every_seed(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("seeds: 2\nsettings: {k: 5, batch: 9}\nvariants: {a/b: {}, a b: {k: 6}}\ngrid: {tau: [0.1, 0.2]}\n")
    _, runs = plan(str(file), {"batch": ["16", "32"]}, None, tmp_path / "out")
    made = {(run.settings.k, run.settings.tau, run.settings.batch, run.settings.seed) for run in runs}
    assert made == set(itertools.product((5, 6), (0.1, 0.2), (16, 32), (0, 1)))
    assert len({run.path for run in runs}) == 16
    with pytest.raises(InputError, match="the limit is 10,000"):
        plan(str(file), {}, 10**9, tmp_path / "huge")
