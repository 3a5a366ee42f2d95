"""The operator's commands: confirm, pause, resume and stop.

They reach the arm node by a local socket. A new DDS participant can take seconds to find a service, and a stop cannot
wait for that. For the same reason, this module imports no large library.
"""

import argparse
import contextlib
import json
import os
import platform
import secrets
import select
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from platformdirs import user_state_path

from arl_common import liveness
from arl_common.errors import InputError
from arl_common.process import exit_status
from iiwa_bringup.arm.operator import HALTING, STALE_SECONDS, Operator, Reply

# A file for each arm node of this user on this machine, so that a command never reaches someone else's arm.
ARMS = user_state_path("arl") / "arms" / platform.node()
REPLY_SECONDS = STALE_SECONDS  # that a command waits for its reply
_MAX_BYTES = 1 << 16  # of a message


def open_server(operator: Operator, namespace: str, resources: contextlib.ExitStack) -> Callable[[], None]:
    """Let the commands find an arm until `resources` closes. Return a function that answers those that have come."""
    address = f"\0arl-{secrets.token_hex(16)}"
    server = resources.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    server.bind(address)
    server.setblocking(False)
    ARMS.mkdir(parents=True, exist_ok=True)
    entry = ARMS / str(os.getpid())
    resources.enter_context(liveness.hold_lock(entry, json.dumps({"namespace": namespace, "address": address})))
    resources.callback(entry.unlink, missing_ok=True)

    def answer_one() -> None:
        message, client = server.recvfrom(_MAX_BYTES)
        command, sent_at = json.loads(message)
        if command not in HALTING:
            server.sendto(b"", client)  # this fails if the client has given up, and the command is then dropped
        reply = operator.receive(command, sent_at)
        server.sendto(json.dumps(reply).encode(), client)

    def answer_all() -> None:
        while select.select([server], [], [], 0)[0]:  # all of them, so that a stop cancels a confirmation before it
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError):  # no stray message may end the node
                answer_one()

    return answer_all


def _running_arms() -> Iterator[dict[str, str]]:
    """Yield the namespace and the address of each arm node."""
    for path in sorted(ARMS.glob("*")):
        with contextlib.suppress(FileNotFoundError):  # it has just ended
            if liveness.is_locked(path):
                yield json.loads(path.read_bytes())


def _recipients(command: str, namespace: str | None) -> list[dict[str, str]]:
    """Return the arms that a command is for. Only one that halts may be for several."""
    arms = list(_running_arms())
    names = ", ".join(arm["namespace"] for arm in arms)
    if namespace:
        arms = [arm for arm in arms if arm["namespace"].strip("/") == namespace.strip("/")]
    if not arms:
        raise InputError(f"no such arm; these are running: {names}" if names else "you have no arm running here")
    if len(arms) > 1 and command not in HALTING:
        raise InputError(f"several arms are running; name one of {names}")
    return arms


def send(command: str, namespace: str | None) -> int:
    """Send a command to each arm that it is for, and only then wait for their replies. Return the exit status."""
    deadline = time.monotonic() + REPLY_SECONDS
    status = 0
    with contextlib.ExitStack() as sockets:
        pending = []
        for arm in _recipients(command, namespace):
            client = sockets.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            client.bind("")  # to an address of the kernel's choice, for the reply
            try:
                client.sendto(json.dumps([command, time.monotonic()]).encode(), socket.MSG_DONTWAIT, arm["address"])
                pending.append((arm["namespace"], client))
            except OSError as error:
                _print_reply(arm["namespace"], False, f"the arm node cannot be reached: {error.strerror}")
                status = 1
        for name, client in pending:
            accepted, text = _receive_reply(client, deadline)
            _print_reply(name, accepted, text)
            if not accepted:
                status = 1
    return status


def _receive_reply(client: socket.socket, deadline: float) -> Reply:
    client.settimeout(max(deadline - time.monotonic(), 0.001))
    try:
        message = client.recv(_MAX_BYTES)
        if not message:  # the server's check that this client still waits
            message = client.recv(_MAX_BYTES)
    except TimeoutError:
        return False, f"the arm node has not answered for {REPLY_SECONDS:g} s"
    accepted, text = json.loads(message)
    return accepted, text


def _print_reply(namespace: str, accepted: bool, text: str) -> None:
    print(f"{namespace}: {text}", file=sys.stdout if accepted else sys.stderr, flush=True)


def main() -> int:
    """Send the command by whose name this program was called."""
    command = Path(sys.argv[0]).name
    parser = argparse.ArgumentParser(command, description="Tell a running arm to confirm, pause, resume or stop.")
    parser.add_argument("namespace", nargs="?", help="which arm, if several are running; pause and stop reach all")
    return exit_status(command, lambda: send(command, parser.parse_args().namespace))
