"""Turning a described graph into `launch_ros` actions.

This runs under the Python of `ros2 launch`, so it may import only the standard library, `launch` and `launch_ros`.
Everything else is asked of the program in `iiwa_bringup.launch.describer`.
"""

import atexit
import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import ExecutableInPackage

from iiwa_bringup.launch.failure import death, failure

_ROS2_LAUNCH_ARGUMENTS = ("launch-prefix", "launch-prefix-filter")  # ros2 launch makes these of its own options


class _Describer:
    """The running program. It ends with this process, and until then holds the claims of what it has described."""

    def __init__(self, name: str) -> None:
        program = ExecutableInPackage("describe", "iiwa_bringup").perform(LaunchContext())
        # In a session of its own, so that Ctrl-C does not end the claims while the arm is still stopping.
        self._process = subprocess.Popen(
            [program, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        atexit.register(self._process.communicate)
        self.arguments: dict[str, str] = self._read()

    def _read(self) -> dict[str, Any]:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return json.loads(line)
        raise ChildProcessError(
            "the graph could not be described, for the reason above; if a module is missing or too old,"
            " build the workspace again with 'python -m colcon build' in the README's virtual environment"
        )

    def _ask(self, **request: Any) -> dict[str, Any]:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._read()

    def graph(self, given: dict[str, str]) -> dict[str, Any]:
        """Return the fields of a `Graph`, with those of a `NodeSpec` for each node."""
        answer = self._ask(given=given, environment=dict(os.environ))
        if "error" in answer:
            raise ValueError(answer["error"])
        return answer

    def note_death(self, graph: dict[str, Any], name: str) -> None:
        """Tell the graph's other nodes why they are about to be signalled."""
        self._ask(folder=graph["folder"], failure=death(name))


def _on_exit(
    describer: _Describer, graph: dict[str, Any], node: dict[str, Any], event: Any, context: LaunchContext
) -> Action | None:
    if context.is_shutdown:
        return None
    if event.returncode:
        describer.note_death(graph, node["name"])
        raise ChildProcessError(failure(node["name"], event.returncode))  # only an exception makes the launch fail
    return Shutdown(reason=f"the {node['name']} node is done") if node["leader"] else None


def _action(describer: _Describer, graph: dict[str, Any], node: dict[str, Any]) -> Action:
    shared = {
        "additional_env": graph["environment"],
        "output": "screen",
        "on_exit": functools.partial(_on_exit, describer, graph, node),
    }
    if not node["package"]:
        return ExecuteProcess(cmd=[node["executable"], *node["arguments"]], name=node["name"], **shared)
    values = {name: ParameterValue(value, value_type=type(value)) for name, value in node["parameters"].items()}
    return Node(
        package=node["package"],
        executable=node["executable"],
        exec_name=node["name"],
        namespace=graph["namespace"],
        arguments=node["arguments"],
        parameters=list(filter(None, (node["parameter_file"], values))),
        remappings=list(node["remappings"].items()),
        **shared,
    )


def launch_description(file: str, name: str) -> LaunchDescription:
    """Declare the arguments of the graph `name` in `LAUNCHES`, and start it. `file` is the launch file's path."""
    describer = _Describer(name)

    def start(context: LaunchContext) -> list[Action]:
        names = list(describer.arguments)
        # What was typed is passed on even if it is not declared, so that a misspelt name is an error.
        # But where another launch file includes this one, what was typed is meant for that one.
        if Path(file).name in (Path(text).name for text in sys.argv):
            typed = [text.partition(":=")[0] for text in context.argv if ":=" in text]
            names += [name for name in typed if name not in _ROS2_LAUNCH_ARGUMENTS]
        values = context.launch_configurations
        graph = describer.graph({name: values[name] for name in names if values.get(name)})
        return [LogInfo(msg=graph["announcement"]), *(_action(describer, graph, node) for node in graph["nodes"])]

    declared = [
        DeclareLaunchArgument(argument, default_value="", description=description)
        for argument, description in describer.arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
