"""Each node's memory over a run of ten times the default steps, with as many updates as the default run makes."""

import collections
import contextlib
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil

from arl_policy.runs.settings import Settings
from benchmarks.harness import result, scratch, show, training_command


def main() -> None:
    """Print each node's median resident size in each fifth of the run, and its peak."""
    sizes, peaks, out = collections.defaultdict(list), {}, scratch()
    command = training_command(True, out, steps=10 * (Settings().steps or 0), updates_per_step=0.025)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as graph:
        while graph.poll() is None:
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                for child in psutil.Process(graph.pid).children():
                    for name in (word[8:] for word in child.cmdline() if word.startswith("__node:=")):
                        sizes[name].append(child.memory_info().rss / 1e6)
                        peaks[name] = int(Path(f"/proc/{child.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            time.sleep(2)
    rows: list[list[object]] = [
        [name, *(f"{np.median(part):.0f}" for part in np.array_split(values, 5)), f"{peaks[name] * 1024 / 1e6:.0f}"]
        for name, values in sizes.items()
    ]
    show(["MB", *(f"Fifth {k}" for k in range(1, 6)), "Peak"], rows)
    print(f"{result(out)['training']['steps']:,} steps")
