"""The launch files as apt's `ros2 launch` loads them: under a Python that has none of the project's libraries."""

import json
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from ament_index_python import get_package_prefix

import iiwa_bringup
from arl_common import liveness
from arl_common.errors import InputError
from iiwa_bringup.graph import LAUNCHES, training_graph

FILES = {"train": "train_sim.launch.py", "deploy": "deploy_real.launch.py", "replay": "replay_bag.launch.py"}
# A stand-in for launch, whose actions only keep their arguments. It prints what would start.
# When its input ends, the nodes that are named there fail.
LAUNCHER = """
import json, runpy, sys, types

package, programs, file, *typed = sys.argv[1:]
sys.path.append(package)


class Kept(dict):
    def __init__(self, *values, **options):
        super().__init__(options, values=values)

    def perform(self, context):
        return f"{programs}/{self['values'][0]}"


for module, names in {
    "launch": "Action LaunchContext LaunchDescription",
    "launch.actions": "DeclareLaunchArgument ExecuteProcess LogInfo OpaqueFunction Shutdown",
    "launch_ros.actions": "Node",
    "launch_ros.parameter_descriptions": "ParameterValue",
    "launch_ros.substitutions": "ExecutableInPackage",
}.items():
    sys.modules[module] = types.SimpleNamespace(**dict.fromkeys(names.split(), Kept))

*declared, start = runpy.run_path(file)["generate_launch_description"]()["values"][0]
context = types.SimpleNamespace(argv=typed, launch_configurations=dict(word.split(":=") for word in typed))
try:
    actions = start["function"](context)
except ValueError as error:
    actions = str(error)
print(json.dumps([[argument["values"][0] for argument in declared], actions], default=repr), flush=True)
for name in sys.stdin.read().split():
    [node] = [action for action in actions if action.get("exec_name") == name]
    try:
        node["on_exit"](types.SimpleNamespace(returncode=-9), types.SimpleNamespace(is_shutdown=False))
    except ChildProcessError as error:
        print(error)
"""


def load(name, *typed):
    package = Path(iiwa_bringup.__file__).parents[1]
    programs = f"{get_package_prefix('iiwa_bringup')}/lib/iiwa_bringup"
    file = Path(__file__).parents[4] / "launch" / FILES[name]
    # The package's folder comes last on the path, and is the only one beside the standard library's.
    script = LAUNCHER + "assert not {'numpy', 'pydantic', 'rade_sim', 'arl_policy'} & set(sys.modules)"
    command = [sys.executable, "-I", "-S", "-c", script, package, programs, file, *typed]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@pytest.mark.parametrize("name", LAUNCHES)
def test_each_declares_its_arguments_and_refuses_a_misspelt_one(name):
    with load(name, "dedline:=1") as launcher:
        declared, error = json.loads(launcher.stdout.readline())
    assert launcher.returncode == 0
    assert declared == [argument.name for argument in LAUNCHES[name].arguments]
    assert "dedline" in error


def test_the_graph_arrives_whole_and_keeps_its_namespace_until_the_launch_ends(tmp_path):
    namespace = f"/test_{secrets.token_hex(4)}"
    second = {"namespace": namespace, "out": str(tmp_path / "second")}
    with load("train", f"namespace:={namespace}", f"out:={tmp_path}/first", "launch-prefix:=nice") as launcher:
        _, (announcement, *nodes) = json.loads(launcher.stdout.readline())
        with pytest.raises(InputError, match="another run is using"):
            training_graph(second)
        (tmp_path / "first" / liveness.FOLDER).mkdir()
        assert launcher.communicate(b"monitor")[0] == b"the monitor node was killed by signal 9\n"
    assert liveness.first_failure(tmp_path / "first") == "the monitor node has died"
    graph = training_graph(second)
    graph.claims.close()
    assert f"{tmp_path}/first" in announcement["msg"]
    assert [node["exec_name"] for node in nodes] == [node.name for node in graph.nodes]
    assert {node["namespace"] for node in nodes} == {namespace}
    assert nodes[0]["parameters"][0]["deadline"] == {"values": [30.0], "value_type": "<class 'float'>"}
    assert nodes[0]["additional_env"] == graph.environment
