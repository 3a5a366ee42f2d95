"""Turning a described graph into `launch_ros` actions."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from arl_policy.arguments import Argument
from iiwa_bringup.backends import NodeSpec
from iiwa_bringup.graph import Graph, failure


def _on_exit(graph: Graph, node: NodeSpec, event: Any, context: LaunchContext) -> Action | None:
    """Take `graph` too, so that its claims are held for as long as the launch runs."""
    if context.is_shutdown:
        return None
    if event.returncode:
        raise ChildProcessError(failure(node.name, event.returncode))  # only an exception makes the launch fail
    return Shutdown(reason=f"the {node.name} node is done") if node.leader else None


def _action(graph: Graph, node: NodeSpec) -> Action:
    shared = {
        "additional_env": graph.environment,
        "output": "screen",
        "on_exit": functools.partial(_on_exit, graph, node),
    }
    if not node.package:
        return ExecuteProcess(cmd=[node.executable, *node.arguments], name=node.name, **shared)
    values = {name: ParameterValue(value, value_type=type(value)) for name, value in node.parameters.items()}
    return Node(
        package=node.package,
        executable=node.executable,
        exec_name=node.name,
        namespace=graph.namespace,
        arguments=list(node.arguments),
        parameters=list(filter(None, (node.parameter_file, values))),
        remappings=list(node.remappings.items()),
        **shared,
    )


def launch_description(
    file: str, arguments: list[Argument], describe: Callable[[dict[str, str]], Graph]
) -> LaunchDescription:
    """Declare `arguments`, and start the graph that `describe` makes of the ones that were given."""

    def start(context: LaunchContext) -> list[Action]:
        # What was typed is passed on even if it is not declared, so that a misspelt name is an error.
        # But where another launch file includes this one, what was typed is meant for that one.
        direct = Path(file).name in (Path(word).name for word in sys.argv)
        typed = [word.partition(":=")[0] for word in context.argv if ":=" in word and direct]
        values = context.launch_configurations
        graph = describe({name: values[name] for name in [*(a.name for a in arguments), *typed] if values.get(name)})
        return [LogInfo(msg=graph.announcement), *(_action(graph, node) for node in graph.nodes)]

    declared = [DeclareLaunchArgument(a.name, default_value="", description=a.description) for a in arguments]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
