"""The kernels' cache, as the nodes of a cold launch use it."""

import os
import subprocess
import sys

SCRIPT = """
from rade_sim.jit import kernel

@kernel
def double(x):
    return 2 * x

print(flush=True), input()
print(double(21), double(0.25), sum(double.stats.cache_misses.values()))
"""


def test_processes_that_start_at_once_compile_each_signature_once_and_all_get_the_right_one(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"ARL_CACHE": str(tmp_path)}}
    processes = [subprocess.Popen([sys.executable, tmp_path / "script.py"], **options) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    printed = [process.communicate(timeout=300)[0].split() for process in processes]
    assert [words[:2] for words in printed] == [[b"42", b"0.5"]] * 3
    assert sum(int(words[2]) for words in printed) == 2
