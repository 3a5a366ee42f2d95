"""The recorder node as a process of its own, with this test in the parts of the graph and the driver."""

import contextlib
import json
import secrets
import shutil
import signal
import sys

import pytest
from ament_index_python import get_package_share_path
from mcap.reader import make_reader
from rmw_dds_common.msg import Gid
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import JointState
from std_msgs.msg import Empty, Float64MultiArray

from arl_common import liveness
from arl_common.inputs import yaml_text
from arl_common.ros.graph_node import LATCHED, GraphNode
from arl_policy.bags.definitions import installed_typestore
from iiwa_bringup.arm.profile import PROFILE_FILE
from iiwa_bringup.nodes.recorder import DEPLOYMENT_TOPICS, HEARTBEAT_SECONDS, OWN_TOPICS


@pytest.mark.parametrize("suffixes", [("msg", "idl"), ("idl",)])
@pytest.mark.parametrize("kind", ["visualization_msgs/msg/MarkerArray", "sensor_msgs/msg/Imu"])
def test_an_installed_type_has_the_hash_that_ros_gives_it(tmp_path, kind, suffixes):
    def share(package):
        (tmp_path / package / "msg").mkdir(parents=True, exist_ok=True)
        for suffix in suffixes:
            for file in get_package_share_path(package).glob(f"msg/*.{suffix}"):
                shutil.copy(file, tmp_path / package / "msg")
        return tmp_path / package

    package, _, name = kind.split("/")
    [own, *_] = json.loads((get_package_share_path(package) / "msg" / f"{name}.json").read_text())["type_hashes"]
    assert installed_typestore(kind, share).hash_rihs01(kind) == own["hash_string"]


def test_it_records_the_profiles_types_and_has_a_heartbeat_only_while_it_runs(tmp_path, started):
    sources = {
        "torque": {"topic": "torques", "type": "std_msgs/msg/Float64MultiArray", "field": "data"},
        "session": {"topic": "session", "type": "rmw_dds_common/msg/Gid", "field": "data"},
    }
    (tmp_path / PROFILE_FILE).write_text(yaml_text({"model": "iiwa14", **sources}))
    (tmp_path / liveness.FOLDER).mkdir()
    namespace, beats = f"/test_{secrets.token_hex(4)}", []
    script = "from iiwa_bringup.nodes.recorder import main; raise SystemExit(main())"
    recorder = started(
        [sys.executable, "-c", script, "--ros-args", "-r", f"__ns:={namespace}", "-p", f"run:={tmp_path}"]
    )
    with contextlib.closing(GraphNode("graph")) as graph_node:
        graph_node.node.create_subscription(Empty, f"{namespace}/recorder/heartbeat", lambda _: beats.append(1), 1)
        sent = {"torques": Float64MultiArray(data=[1.5] * 7), "session": Gid(data=[4] * 16)}
        kinds = dict.fromkeys(OWN_TOPICS + DEPLOYMENT_TOPICS, Empty) | {"joint_states": JointState}
        del kinds["arm_status"]
        kinds |= {"arm_status": type(graph_node.arm)} | {topic: type(message) for topic, message in sent.items()}
        offers = {
            topic: graph_node.node.create_publisher(kinds[topic], f"{namespace}/{topic}", LATCHED) for topic in kinds
        }
        graph_node.wait(lambda: len(beats) > 1, 120, "no heartbeat")
        assert liveness.is_locked(tmp_path / liveness.FOLDER / "recorder")
        for topic, message in sent.items():
            offers[topic].publish(message)

        recorder.process.send_signal(signal.SIGSTOP)
        beats.clear()
        with pytest.raises(TimeoutError):  # one or two may have been on their way
            graph_node.wait(lambda: len(beats) > 2, 5 * HEARTBEAT_SECONDS, "")
        recorder.process.send_signal(signal.SIGCONT)
        graph_node.wait(lambda: len(beats) > 3, 120, "no heartbeat")
        recorder.process.terminate()
        assert recorder.finish() == 0, recorder.text()

    with AnyReader([tmp_path / "bag"]) as reader:  # it knows no type but from the definitions in the bag
        read = {c.topic: list(reader.deserialize(data, c.msgtype).data) for c, _, data in reader.messages()}
    assert read == {f"{namespace}/torques": [1.5] * 7, f"{namespace}/session": [4] * 16}
    with (tmp_path / "bag" / "bag_0.mcap").open("rb") as file:
        schemas = {schema.name: schema.data for schema in make_reader(file).get_summary().schemas.values()}
    assert b"MSG: std_msgs/MultiArrayDimension" in schemas["std_msgs/msg/Float64MultiArray"]
