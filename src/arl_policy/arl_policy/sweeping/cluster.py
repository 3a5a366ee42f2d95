"""Carrying out a sweep's runs on Dask."""

import contextlib
import datetime
import functools
import logging
import secrets
import shutil
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import dask
from distributed import Client, Event, Future, LocalCluster, SpecCluster, fire_and_forget, wait

from arl_common.declaration import SHAPES_UPDATE, tagged
from arl_common.errors import InputError
from arl_common.process import ONE_THREAD
from arl_common.terminal import progress_bar, working
from arl_policy.runs.folder import Run
from arl_policy.runs.settings import Settings
from arl_policy.sweeping import worker
from arl_policy.training.tasks import task_of

CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 120
SAVING_SECONDS = 8
# A terminal sends Ctrl-C to the local workers too, which would die of it before they have saved.
_IGNORE_SIGINT = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
# Dask watches itself for a dashboard that we do not show. That would cost a few percent of each core.
_UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
}
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


def _slurm_cluster(jobs: int) -> SpecCluster:
    """Submit `jobs` one-core jobs. Only they get the keys to the scheduler, which other users' machines can reach."""
    from dask_jobqueue.slurm import SLURMCluster

    if not shutil.which("sbatch"):
        raise InputError("slurm: this machine has no sbatch command")
    configured = functools.partial(dask.config.get, config=dask.config.get("jobqueue.slurm"))
    return SLURMCluster(
        n_workers=jobs,
        cores=1,
        processes=1,
        memory=configured("memory") or "3GB",
        security=True,
        shared_temp_directory=configured("shared-temp-directory") or str(Path.cwd()),  # where Slurm puts its logs
        scheduler_options=_NO_DASHBOARD | configured("scheduler-options"),
    )


@contextlib.contextmanager
def connect(workers: int, scheduler: str | None, slurm: int | None) -> Iterator[Client]:
    """Give a client of a running scheduler, of `slurm` new Slurm jobs, or of `workers` processes on loopback."""
    logging.getLogger("distributed").propagate = False  # it has a handler of its own
    with contextlib.ExitStack() as stack:
        if scheduler:
            try:
                client = Client(scheduler, timeout=CONNECT_SECONDS)
            except (OSError, ValueError) as error:
                raise InputError(f"scheduler: cannot reach {scheduler}: {error}") from None
        elif slurm:
            client = Client(stack.enter_context(_slurm_cluster(slurm)))
        else:
            stack.enter_context(dask.config.set(_UNWATCHED))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                env=ONE_THREAD,
                preload=[_IGNORE_SIGINT],
            )
            client = Client(stack.enter_context(cluster))
        yield stack.enter_context(client)


def carry_out(client: Client, runs: list[Run], queued: bool) -> dict[Run, BaseException]:
    """Train `runs`, and return the errors of those that failed. `queued` workers may take any time to come."""
    print("Waiting for a worker, and for it to compile the update if that has not been done.", flush=True)
    with working("Preparing"):
        print(_estimate(client, runs, queued), flush=True)
    topic = f"arl-{secrets.token_hex(8)}"
    shares = {str(run.path): 0.0 for run in runs}
    client.subscribe_topic(topic, lambda event: shares.update([event[1]]))
    # A lost worker's run goes to another worker, which takes it up at its last checkpoint.
    futures = {client.submit(worker.train, run.path, topic, pure=False, priority=-k): run for k, run in enumerate(runs)}
    try:
        with progress_bar("Sweep") as show:
            for _ in _watch(client, futures, queued):
                for future in [future for future in futures if future.status == "finished"]:
                    del futures[future]
                    future.release()  # or else the run would be started again when its worker's job ends
                going = [run for future, run in futures.items() if not future.done()]
                over = len(runs) - len(going)
                show((over + sum(shares[str(run.path)] for run in going)) / len(runs), f"{over} of {len(runs)} runs")
    except KeyboardInterrupt:
        Event(topic).set()  # the workers save their runs and stop
        with contextlib.suppress(TimeoutError), working("Saving"):
            wait(list(futures), timeout=SAVING_SECONDS)
        raise
    return {run: error for future, run in futures.items() if (error := future.exception())}


def _watch(client: Client, futures: Collection[Future], queued: bool) -> Iterator[None]:
    """Yield about once a second until all the futures are done. `queued` jobs that have ended are submitted again."""
    staffed = time.monotonic()
    while pending := [future for future in futures if not future.done()]:
        with contextlib.suppress(TimeoutError):
            wait(pending, timeout=1, return_when="FIRST_COMPLETED")
        if queued:
            # Dask's adapt() would not do: it goes on counting a job that Slurm has ended.
            client.cluster.scale(jobs=len(client.cluster.worker_spec))
        if queued or client.nthreads():
            staffed = time.monotonic()
        elif time.monotonic() - staffed > WORKERLESS_SECONDS:
            raise TimeoutError(f"the scheduler has had no worker for {WORKERLESS_SECONDS} s")
        yield
    if any(future.cancelled() for future in futures):
        raise ConnectionError("the scheduler was lost; the same command goes on from the last checkpoints")


def _estimate(client: Client, runs: list[Run], queued: bool) -> str:
    def shape(run: Run) -> object:
        return run.settings.model_dump_json(include=set(tagged(Settings, SHAPES_UPDATE)))

    examples = {shape(run): run for run in runs}
    timings = {key: client.submit(worker.seconds_per_update, run.path, pure=False) for key, run in examples.items()}
    for address in client.nthreads():  # the other workers load torch meanwhile
        fire_and_forget(client.submit(worker.load, workers=address, allow_other_workers=True, pure=False))
    for _ in _watch(client, list(timings.values()), queued):
        pass
    # A run that cannot be timed will fail at once in training too, where it is reported and stops no other.
    paces = {key: 0.0 if timing.exception() else timing.result() for key, timing in timings.items()}
    one_of_each_row = {run.path.parent: run for run in runs}
    horizons = {row: task_of(run).horizon for row, run in one_of_each_row.items()}
    seconds = [worker.longest_seconds(run, horizons[run.path.parent], paces[shape(run)]) for run in runs]
    workers = max(1, len(client.nthreads()))
    total = datetime.timedelta(seconds=round(max(*seconds, sum(seconds) / workers)))
    noun = "workers" if workers > 1 else "worker"
    return f"Estimate: up to about {total} on {workers} {noun}; less as episodes get shorter."
