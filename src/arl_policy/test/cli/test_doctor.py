import importlib.metadata
import os
import re
import tomllib
from pathlib import Path

import pytest

from arl_common.errors import InputError
from arl_common.inputs import read_yaml
from arl_common.optional import NEEDS, require
from arl_policy.cli.doctor import FEATURES
from rade_sim.backends.registry import BACKENDS, REAL

ROOT = Path(__file__).parents[4]


def test_it_follows_what_is_installed_and_gives_the_command_for_the_rest(arl, tmp_path):
    index = tmp_path / "share" / "ament_index" / "resource_index" / "packages"
    index.mkdir(parents=True)
    for package in ("robot_state_publisher", "rviz2", "controller_manager"):
        (index / package).touch()
    text = arl("doctor", env=os.environ | {"AMENT_PREFIX_PATH": str(tmp_path), "CXX": "no-such-compiler"}).stdout
    assert f"torch {importlib.metadata.version('torch')}" in text
    for verdict in ("yes  kinematic", "yes  rviz:=true", "no   mock", "no   real, with kuka_drivers", "no   compiled"):
        assert verdict in text
    assert "sudo apt install ros-jazzy-joint-trajectory-controller ros-jazzy-joint-state-broadcaster\n" in text
    assert "sudo apt install ros-jazzy-kuka-sunrise-fri-driver\n" in text


def test_it_knows_every_feature_extra_and_driver():
    assert set(FEATURES) == set(NEEDS)
    every = [*NEEDS.values(), *(spec.needs for spec in BACKENDS.values())]
    homes = importlib.metadata.packages_distributions()
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for extra in extras.keys() - {"test"}:
        needs = [need for needs in every for need in needs if f"'.[{extra}]'" in need.remedy]
        known = {
            home.lower().replace("_", "-") for n in needs for name in n.names for home in homes[name.split(".")[0]]
        }
        assert {re.match(r"[\w-]+", line)[0] for line in extras[extra]} <= known
    for file in (ROOT / "src/iiwa_bringup/iiwa_bringup/data/robots").iterdir():
        profile = read_yaml(file)
        package = profile["launch"]["package"] if profile["launch"] else profile["session"]["type"].split("/")[0]
        assert package in REAL.drivers[file.stem][-1].names


def test_a_command_that_lacks_its_extra_says_how_to_add_it(monkeypatch):
    monkeypatch.setitem(NEEDS, "view", [NEEDS["view"][0]._replace(names=("PIL", "no_such.module"))])
    with pytest.raises(InputError, match=r"view: no_such.module is not installed; .* pip install '.\[view\]'"):
        require("report", "view")
