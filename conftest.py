import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from arl_common.process import LOOPBACK
from rade_sim.scene.schema import load_scene

os.environ |= LOOPBACK


@pytest.fixture(scope="session")
def scene():
    return load_scene()


@pytest.fixture(scope="session")
def trained():
    """The folder of a default run of release 0.1.0, which knew one placement, without its checkpoint."""
    return Path(__file__).parent / "test" / "fixtures" / "trained"


@pytest.fixture(scope="session")
def default_run(trained):
    """The folder of a run of today's default recipe, without its checkpoint."""
    return trained.with_name("trained_over_placements")


@pytest.fixture
def arl(tmp_path):
    """Run the `arl` command in a new process, in the test's folder."""

    def run(*words, status=0, **options):
        command = [sys.executable, "-m", "arl_policy", *map(str, words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900, **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def until():
    """Wait for a condition. The limit only keeps a broken test from hanging."""

    def wait(condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.03)
        return value

    return wait


@pytest.fixture(scope="session")
def learned():
    """Everything in a run's checkpoint except clock times, in a form that compares exactly."""
    from arl_policy.runs.storage import read_arrays
    from arl_policy.training.metrics import COLUMNS

    def flatten(values, prefix=""):
        for key, value in values.items():
            if isinstance(value, dict):
                yield from flatten(value, f"{prefix}{key}/")
            else:
                yield prefix + key, hash(value.tobytes()) if hasattr(value, "tobytes") else value

    def read(folder):
        state = read_arrays(folder / "checkpoint.safetensors")
        del state["seconds"]
        state["metrics"]["rows"].reshape(-1, len(COLUMNS))[:, COLUMNS.index("seconds")] = 0
        return dict(flatten(state)) | {"policy": hash((folder / "policy.safetensors").read_bytes())}

    return read
