"""The program `describe NAME`, which tells a launch file its arguments and its graph.

`ros2 launch` runs under the system's Python, which lacks this project's libraries. This program runs under the Python
that built the workspace. The two exchange lines of JSON:

1. The program writes the arguments, as an object of names and descriptions.
2. The launch file writes `given`, the arguments' values, and `environment`, its environment variables by then.
3. The program writes the graph, or else `error`. Steps 2 and 3 may be repeated.
4. If a node fails, the launch file writes the graph's `folder` and the `failure`. The program notes it there for the
   other nodes, and answers with an empty object.

The program holds the graphs' claims until its input ends, which it does however the launch ends.
"""

import contextlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from arl_common import liveness
from arl_common.errors import InputError
from arl_common.process import exit_status, printable
from iiwa_bringup.graph import LAUNCHES, Launch


def _answer(launch: Launch, request: dict[str, Any], claims: contextlib.ExitStack) -> dict[str, Any]:
    if "failure" in request:
        liveness.note_failure(Path(request["folder"]), request["failure"])
        return {}
    os.environ.clear()
    os.environ.update(request["environment"])
    try:
        graph = launch.describe(request["given"])
    except (InputError, OSError) as error:
        return {"error": printable(str(error))}
    claims.enter_context(graph.claims)
    return {
        "namespace": graph.namespace,
        "environment": graph.environment,
        "nodes": [node._asdict() for node in graph.nodes],
        "announcement": graph.announcement,
        "folder": str(graph.folder),
    }


def _serve(names: list[str]) -> None:
    if len(names) != 1 or names[0] not in LAUNCHES:
        raise InputError(f"the launch files run this program, with one of {', '.join(LAUNCHES)}")
    launch = LAUNCHES[names[0]]
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answers, contextlib.ExitStack() as claims:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library or a user's module prints is no answer
        arguments = {argument.name: argument.description for argument in launch.arguments}
        print(json.dumps(arguments), file=answers, flush=True)
        for line in sys.stdin:
            answer = _answer(launch, json.loads(line), claims)
            sys.stdout.flush()
            print(json.dumps(answer), file=answers, flush=True)


def main() -> int:
    """Answer the launch file of the graph that the command line names."""
    return exit_status("describe", lambda: _serve(sys.argv[1:]))
