"""Seconds from the command to its first updates, with empty caches and with full ones."""

import os
import subprocess
import time

from benchmarks.harness import scratch, show, training_command


def _first_updates(graph: bool, environment: dict[str, str]) -> float:
    """Return when the first checkpoint is there. The first round stores enough to learn from."""
    out, began = scratch(), time.perf_counter()
    command = training_command(graph, out, warmup=1, k_adversary=0, save_seconds=0)
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not (out / "checkpoint.safetensors").exists():
            if process.poll() is not None:
                raise ChildProcessError(f"{command} failed")
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        process.terminate()
    return seconds


def main() -> None:
    """Print the times of both wirings."""
    rows: list[list[object]] = []
    for name, graph in (("./run train", True), ("./run arl train", False)):
        environment = os.environ | {
            "ARL_CACHE": str(scratch()),
            "TORCHINDUCTOR_CACHE_DIR": str(scratch()),
            "TMPDIR": str(scratch()),
        }
        rows.append([name, *(f"{_first_updates(graph, environment):.1f} s" for _ in range(2))])
    show(["First updates after", "Cold", "Warm"], rows)
