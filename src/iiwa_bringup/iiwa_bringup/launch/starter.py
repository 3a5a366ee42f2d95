"""`./run train`, `deploy` and `replay`: start a graph as child processes, for machines without `ros2 launch`."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from ament_index_python import get_package_prefix

from arl_common import liveness
from arl_common.errors import InputError
from arl_common.process import INTERRUPTED, StopRequest, exit_status
from iiwa_bringup.graph import LAUNCHES, Graph
from iiwa_bringup.launch.failure import death, failure
from iiwa_bringup.launch.processes import NodeSpec

SHUTDOWN_SECONDS = 9


def _spawn(graph: Graph, node: NodeSpec) -> subprocess.Popen[bytes]:
    command = [node.executable, *node.arguments]
    if node.package:
        command[0] = f"{get_package_prefix(node.package)}/lib/{node.package}/{node.executable}"
        command.append("--ros-args")
        if node.parameter_file:
            command += ["--params-file", node.parameter_file]
        for name, value in {"__ns": graph.namespace, **node.remappings}.items():
            command += ["-r", f"{name}:={value}"]
        for name, value in node.parameters.items():
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return subprocess.Popen(
        command, env=os.environ | graph.environment, stdin=subprocess.DEVNULL, start_new_session=True
    )


def start(graph: Graph) -> int:
    """Run the graph until its leader exits, a node fails or a signal comes. Leave no process behind."""
    stop = StopRequest()
    signal.signal(signal.SIGTSTP, stop.make)  # Ctrl-Z would suspend only this process, and an arm would move on
    children: list[tuple[NodeSpec, subprocess.Popen[bytes]]] = []
    try:
        print(f"Starting {', '.join(node.name for node in graph.nodes)}.", flush=True)
        for node in graph.nodes:
            children.append((node, _spawn(graph, node)))
        while not stop():
            for node, child in reversed(children):
                if child.poll() not in (None, 0):
                    liveness.note_failure(graph.folder, death(node.name))  # before the others are signalled
                    raise ChildProcessError(failure(node.name, child.returncode))
                if node.leader and child.returncode == 0:
                    return 0
            time.sleep(0.05)
        return INTERRUPTED
    finally:
        for _, child in children:
            child.terminate()
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        for _, child in children:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(max(0, deadline - time.monotonic()))
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # and whatever it started, such as a compiler
            child.wait()


def _launch(name: str, typed: list[str]) -> int:
    if {"-h", "--help"} & set(typed):
        lines = (f"  {argument.name:<19}{argument.description}" for argument in LAUNCHES[name].arguments)
        print(f"./run {name} [NAME:=VALUE...]\n", *lines, sep="\n")
        return 0
    for text in typed:
        if ":=" not in text:
            raise InputError(f"{text!r}: arguments are written NAME:=VALUE; --help lists them")
    graph = LAUNCHES[name].describe(dict(text.split(":=", 1) for text in typed))
    print(graph.announcement, flush=True)
    with graph.claims:
        return start(graph)


def main() -> int:
    """Start the graph by whose name this program was called, with the launch arguments on the command line."""
    name = Path(sys.argv[0]).name
    return exit_status(name, lambda: _launch(name, sys.argv[1:]))
