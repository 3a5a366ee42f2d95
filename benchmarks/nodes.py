"""The nodes as processes: what they use when idle, whether launches under load become ready, and how soon they end."""

import contextlib
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

import psutil

from benchmarks.commands import TRAINED
from benchmarks.harness import RUN, scratch, show, training_command

IDLE_SECONDS, LAUNCHES = 10, 20


@contextlib.contextmanager
def _launched(command: list[str], ready: str, endings: list[float]) -> Iterator[psutil.Process]:
    """Give a launch once it has printed `ready`. Then press Ctrl-C, and add the time until it has gone to `endings`."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as launch:
        assert launch.stdout
        if not any(ready in line for line in launch.stdout):
            sys.exit(f"{command} ended before it was ready")
        try:
            yield psutil.Process(launch.pid)
        finally:
            began = time.perf_counter()
            launch.send_signal(signal.SIGINT)
            launch.communicate()
            endings.append(time.perf_counter() - began)


def idle_shares(launch: psutil.Process) -> dict[str, float]:
    """Return the percentage of a core that each process of a launch uses, by name."""
    time.sleep(3)  # for those that are still loading
    processes = [launch, *launch.children()]
    for process in processes:
        process.cpu_percent()
    time.sleep(IDLE_SECONDS)
    names = [next((w[8:] for w in p.cmdline() if w.startswith("__node:=")), p.name()) for p in processes]
    return {name: process.cpu_percent() for name, process in zip(names, processes, strict=True)}


def idle() -> None:
    """Print each process's share of a core while a rehearsal waits for its operator."""
    endings: list[float] = []
    with _launched(
        [RUN, "deploy", f"policy:={TRAINED}", "record:=true", f"out:={scratch()}"], "is waiting", endings
    ) as launch:
        shares = idle_shares(launch)
    show([*shares, "Ctrl-C to the end"], [[*(f"{share:.1f}%" for share in shares.values()), f"{endings[0]:.1f} s"]])


def loaded() -> None:
    """Launch training over and over beside one busy process a core. Print the times to its first round, and its end."""
    starts: list[float] = []
    endings: list[float] = []
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        for _ in range(LAUNCHES):
            began = time.perf_counter()
            with _launched(training_command(True, scratch()), " updates", endings):
                starts.append(time.perf_counter() - began)
    rows: list[list[object]] = [
        [name, len(times), f"{statistics.median(times):.1f} s", f"{max(times):.1f} s"]
        for name, times in (("Ready", starts), ("Ended", endings))
    ]
    show(["Under load", "Launches", "Median", "Longest"], rows)


def main() -> None:
    """Print both."""
    idle()
    loaded()
