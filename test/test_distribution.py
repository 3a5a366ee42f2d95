"""The wheel, and the `./run` script."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
WITHOUT_ROS = """
import sys
sys.modules.update(dict.fromkeys(["rclpy", "arl_interfaces", "std_msgs", "ament_index_python"]))
import arl_common, arl_policy.cli.main, rade_sim
assert all("unpacked" in module.__file__ for module in (arl_common, arl_policy, rade_sim))
sys.exit(arl_policy.cli.main.main())
"""


def test_the_wheel_trains_evaluates_and_reports_without_ros_or_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "unpacked")

    def arl(words):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "unpacked")}
        return subprocess.check_output(
            [sys.executable, "-c", WITHOUT_ROS, *words.split()], cwd=tmp_path, env=environment
        )

    arl("train --preset thesis-sac --episodes 20 --warmup 5 --out run")
    assert len(json.loads(arl("eval run --starts train --json"))["episodes"]) == 4
    assert b"report.html" in arl("report run")


@pytest.mark.skipif("PIXI_PROJECT_ROOT" not in os.environ, reason="not in the pixi environment")
def test_run_works_from_any_folder_and_builds_nothing_twice(tmp_path):
    done = subprocess.run(
        [ROOT / "run", "python", "-c", "import os, rclpy; print(os.getcwd())"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.strip()) == (0, str(tmp_path))
    assert "Building" not in done.stderr


def test_run_says_how_to_get_pixi_where_nothing_can_install_it(tmp_path):
    script = shutil.copy(ROOT / "run", tmp_path)
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "dirname", "readlink", "mkdir", "flock", "sha256sum", "head"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    done = subprocess.run([script, "train"], env={"PATH": str(tmp_path / "bin")}, capture_output=True, text=True)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert "pixi.sh/install.sh" in line
