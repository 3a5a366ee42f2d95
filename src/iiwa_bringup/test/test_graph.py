"""The graph as real processes: under our starter, and under ros2 launch where that is installed."""

import contextlib
import importlib.util
import secrets
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from ament_index_python import get_package_prefix

from arl_common.errors import InputError
from arl_common.ros.graph_node import GraphNode
from arl_policy.runs.folder import Run
from arl_policy.training.trainer import Trainer
from iiwa_bringup.graph import LAUNCHES, training_graph
from rade_sim.backends.registry import BACKENDS

NODES = {"trainer", "monitor", "simulator", "protagonist", "adversary"}
SMALL = {"steps": "none", "worlds": 10, "k": 30, "k_adversary": 10, "warmup": 50}
ENDLESS = SMALL | {"episodes": 10**9}
THESIS = {"preset": "thesis-asac", "k": 30, "adversary_step": 0.05, "warmup": 20, "replay": "aber_w"}

OURS = [f"{get_package_prefix('iiwa_bringup')}/lib/iiwa_bringup/train"]
ROS2 = ["ros2", "launch", "iiwa_bringup", "train_sim.launch.py"]
needs_launch = pytest.mark.skipif(
    not (importlib.util.find_spec("launch_ros") and shutil.which("ros2")), reason="ros2 launch is not installed"
)
either = pytest.mark.parametrize(
    "command", [pytest.param(OURS, id="ours"), pytest.param(ROS2, id="ros2", marks=needs_launch)]
)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """So that no node pauses to compile while a deadline or a shutdown's grace runs."""
    in_one_process(out=tmp_path_factory.mktemp("warm"), episodes=50, **SMALL)


@pytest.fixture
def launch(started, compiled):
    return lambda command=OURS, **given: started(command, **given)


def in_one_process(**given):
    run = Run.prepare(given)
    Trainer(run).train()
    return run.path


@either
def test_two_graphs_at_once_each_give_the_run_of_one_process(launch, tmp_path, learned, command):
    runs = {"a 'quoted' name: 1": SMALL | {"seed": 1, "shield": "true"}, "b": THESIS}
    graphs = [launch(command, out=tmp_path / name, episodes=100, **given) for name, given in runs.items()]
    for graph, (name, given) in zip(graphs, runs.items(), strict=True):
        assert graph.finish() == 0, graph.text()
        assert "Success on test starts" in graph.text()
        assert learned(tmp_path / name) == learned(
            in_one_process(out=tmp_path / f"{name} alone", episodes=100, **given)
        )


@pytest.mark.parametrize(
    "given",
    [
        {"learner": "td3", "adversary": "rarl", "shared_critic": "true"},
        {"learner": "trpo", "rollout": 128, "epochs": 2},
    ],
    ids=["td3 in rarl", "trpo"],
)
def test_other_learners_give_the_run_of_one_process_too(launch, tmp_path, learned, given):
    given = SMALL | {"episodes": 90, "compile": "false"} | given
    if given["learner"] == "trpo":
        del given["warmup"]
    graph, alone = launch(out=tmp_path / "graph", **given), in_one_process(out=tmp_path / "alone", **given)
    assert graph.finish() == 0, graph.text()
    assert learned(tmp_path / "graph") == learned(alone)
    assert learned(alone)["schedule/protagonist/updates"] > 0


@pytest.mark.skipif(bool(BACKENDS["gazebo"].lacks()), reason="Gazebo's Python bindings are not installed")
def test_on_gazebo_too_the_graph_gives_the_run_of_one_process(launch, tmp_path, learned):
    given = {"backend": "gazebo", "episodes": 10, "warmup": 5}
    graph = launch(out=tmp_path / "graph", **given)
    alone = in_one_process(out=tmp_path / "alone", **given)
    assert graph.finish() == 0, graph.text()
    assert learned(tmp_path / "graph") == learned(alone)


def test_200_episodes_equal_100_and_a_resumed_100(launch, tmp_path, learned):
    assert launch(out=tmp_path / "halves", episodes=100, **THESIS).finish() == 0
    assert launch(resume=tmp_path / "halves", episodes=200).finish() == 0
    assert learned(tmp_path / "halves") == learned(in_one_process(out=tmp_path / "whole", episodes=200, **THESIS))


@either
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_saves_the_run_and_leaves_no_process(launch, tmp_path, until, learned, command, number):
    graph = launch(command, out=tmp_path / "cut", save_seconds=10**6, **ENDLESS)
    until(lambda: graph.says(" updates"))
    graph.process.send_signal(number)
    until(lambda: graph.process.poll() is not None and not graph.alive(), 60)
    assert "Stopped and saved" in graph.text() or command is ROS2
    episodes = learned(tmp_path / "cut")["schedule/counts"][2] + 20
    whole = in_one_process(out=tmp_path / "whole", episodes=episodes, **SMALL)
    assert learned(in_one_process(resume=tmp_path / "cut", episodes=episodes)) == learned(whole)


def test_ctrl_c_during_start_up_leaves_no_process(launch, tmp_path, until):
    graph = launch(out=tmp_path / "run", **ENDLESS)
    until(lambda: graph.find_nodes() == NODES)
    graph.process.send_signal(signal.SIGINT)
    assert graph.finish() == 130


@either
@pytest.mark.parametrize("name", ["simulator", "trainer"])
def test_a_node_that_dies_ends_the_launch_with_its_name(launch, tmp_path, until, command, name):
    graph = launch(command, out=tmp_path / "run", **ENDLESS)
    until(lambda: graph.says(" updates"))
    graph.nodes[name].kill()
    assert graph.finish() == 1
    assert f"the {name} node was killed by signal 9" in graph.text()


@pytest.mark.parametrize("name", sorted(NODES))
def test_a_node_that_hangs_is_named(launch, tmp_path, until, name):
    graph = launch(out=tmp_path / "run", deadline=3 if name == "trainer" else 6, **ENDLESS)  # it gets ten deadlines
    until(lambda: graph.says(" updates"))
    graph.nodes[name].suspend()
    until(lambda: "silent" in graph.text())
    graph.nodes[name].resume()
    assert graph.finish() == 1
    assert f"the {name} node has been silent" in graph.text()


def test_idle_nodes_sleep_and_follow_no_clock(launch, tmp_path, until):
    """Counted in wake-ups, which a busy machine cannot raise."""
    graph = launch(out=tmp_path / "run", deadline=600, namespace=(namespace := f"/t{secrets.token_hex(4)}"), **ENDLESS)
    until(lambda: graph.says(" updates"))
    with contextlib.closing(GraphNode("watcher")) as graph_node:
        until(lambda: {(name, namespace) for name in NODES} <= set(graph_node.node.get_node_names_and_namespaces()))
        for name in NODES:
            topics = until(lambda name=name: graph_node.node.get_subscriber_names_and_types_by_node(name, namespace))
            assert not [topic for topic, _ in topics if topic.endswith("/clock")]
    graph.nodes.pop("trainer").suspend()
    until(lambda: all(node.status() == psutil.STATUS_SLEEPING for node in graph.nodes.values()))
    began, before = time.monotonic(), {name: node.num_ctx_switches() for name, node in graph.nodes.items()}
    time.sleep(3)
    for name, node in graph.nodes.items():
        assert 0 < (node.num_ctx_switches().voluntary - before[name].voluntary) / (time.monotonic() - began) < 100, name


def test_the_nodes_python_can_import_torch_and_training_needs_no_servo_library():
    python = Path(get_package_prefix("arl_policy"), "lib/arl_policy/trainer").read_text().splitlines()[0][2:]
    script = "import importlib.util, sys, iiwa_bringup.launch.starter\n"
    script += "print(bool(importlib.util.find_spec('torch')), 'dynamixel_sdk' in sys.modules)"
    assert subprocess.check_output([*python.split(), "-c", script], text=True) == "True False\n"


def test_standard_tools_can_watch(launch, tmp_path, scene):
    from diagnostic_msgs.msg import DiagnosticArray
    from sensor_msgs.msg import JointState
    from visualization_msgs.msg import MarkerArray

    namespace, heard, graph_node = f"/test_{secrets.token_hex(4)}", {}, GraphNode("watcher")
    graph = launch(out=tmp_path / "run", namespace=namespace, **ENDLESS)
    with contextlib.closing(graph_node):
        for kind, topic in ((JointState, "joint_states"), (MarkerArray, "markers"), (DiagnosticArray, "diagnostics")):
            graph_node.node.create_subscription(
                kind, f"{namespace}/{topic}", lambda message: heard.update({type(message): message}), 1
            )

        def all_heard():
            return len(heard) == 3 and heard[MarkerArray].markers[-1].ns == "clearance"

        graph_node.wait(lambda: all_heard() or graph.process.poll() is not None, 600, "a topic has been silent")
    assert graph.process.poll() is None, graph.text()
    graph.process.terminate()
    graph.finish()
    assert len(heard[JointState].name) == len(heard[JointState].position) == 7
    markers = {marker.ns: marker for marker in heard[MarkerArray].markers}
    assert {"fixed", "obstacles", "protagonist", "adversary", "closest points", "clearance", "status"} <= set(markers)
    assert [(p.x, p.y, p.z) for p in markers["fixed"].points] == scene.fixed.shapes[0].wire.points
    assert [value.key for value in heard[DiagnosticArray].status[0].values] == ["clearance (m)", "distance (m)"]


@either
def test_a_misspelt_argument_is_refused_before_anything_starts(launch, tmp_path, command):
    graph = launch(command, out=tmp_path / "run", sede=1)
    assert graph.finish() != 0
    assert "unknown key 'sede'; did you mean 'seed'" in graph.text()
    assert "Traceback" not in graph.text()
    assert not (tmp_path / "run").exists()


def test_the_description_is_plain_data_on_loopback_in_a_namespace_of_its_own(tmp_path):
    first, second = (training_graph({"out": str(tmp_path / name)}) for name in "ab")
    assert {node.name for node in first.nodes} == NODES
    assert first.namespace != second.namespace
    assert first.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert all(argument.description for argument in LAUNCHES["train"].arguments)
    with pytest.raises(InputError, match="namespace"):
        training_graph({"out": str(tmp_path / "c"), "namespace": "my arm"})


def test_two_runs_cannot_share_a_namespace(tmp_path):
    given = {"namespace": f"test_{secrets.token_hex(4)}"}
    first = training_graph(given | {"out": str(tmp_path / "a")})
    with pytest.raises(InputError, match=f"another run is using {first.namespace}"):
        training_graph(given | {"out": str(tmp_path / "b")})
