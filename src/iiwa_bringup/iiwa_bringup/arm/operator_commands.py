"""The operator's one-word commands: confirm, pause, resume and stop.

They reach the arm node by a local socket. A new DDS participant can take seconds to find a service, and a stop cannot
wait for that.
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
from iiwa_bringup.arm.operator import HALTING, STALE_SECONDS, Operator

# A file for each arm node of this user on this machine, so that a word never reaches someone else's arm.
ARMS = user_state_path("arl") / "arms" / platform.node()
SECONDS = STALE_SECONDS  # that a command waits for its answer
_LONGEST = 1 << 16  # bytes of a message


def listener(operator: Operator, namespace: str, resources: contextlib.ExitStack) -> Callable[[], None]:
    """Let the commands find an arm. Return a function that answers the words that have come."""
    ear, address = resources.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)), secrets.token_hex(16)
    ear.bind(f"\0arl-{address}")
    ear.setblocking(False)
    ARMS.mkdir(parents=True, exist_ok=True)
    place = json.dumps({"namespace": namespace, "address": f"\0arl-{address}"})
    resources.enter_context(liveness.announce(entry := ARMS / str(os.getpid()), place))
    resources.callback(entry.unlink, missing_ok=True)

    def hear(message: bytes, speaker: bytes) -> None:
        word, said = json.loads(message)
        if word not in HALTING:
            ear.sendto(b"", speaker)  # this fails if its speaker has given up
        ear.sendto(json.dumps(operator.hear(word, said)).encode(), speaker)

    def answer() -> None:
        while select.select([ear], [], [], 0)[0]:  # all of them, so that a stop cancels a confirmation before it
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError):  # no stray message may end the node
                hear(*ear.recvfrom(_LONGEST))

    return answer


def _running() -> Iterator[dict[str, str]]:
    for path in sorted(ARMS.glob("*")):
        with contextlib.suppress(FileNotFoundError):  # it has just ended
            if liveness.present(path):
                yield json.loads(path.read_bytes())


def _chosen(word: str, namespace: str | None) -> list[dict[str, str]]:
    arms = list(_running())
    names = ", ".join(arm["namespace"] for arm in arms)
    arms = [arm for arm in arms if not namespace or arm["namespace"].strip("/") == namespace.strip("/")]
    if not arms:
        raise InputError(f"no such arm; these are running: {names}" if names else "you have no arm running here")
    if len(arms) > 1 and word not in HALTING:
        raise InputError(f"several arms are running; name one of {names}")
    return arms


def say(word: str, namespace: str | None) -> int:
    """Say a word to each arm that it is for, and only then wait for their answers. Return the exit status."""
    deadline, asked, agreed = time.monotonic() + SECONDS, [], []
    with contextlib.ExitStack() as sockets:
        for arm in _chosen(word, namespace):
            mouth = sockets.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            mouth.bind("")  # to an address of the kernel's choice, for the answer
            try:
                mouth.sendto(json.dumps([word, time.monotonic()]).encode(), socket.MSG_DONTWAIT, arm["address"])
                asked.append((arm["namespace"], mouth))
            except OSError as error:
                agreed.append(_tell(arm["namespace"], False, f"the arm node cannot be reached: {error.strerror}"))
        agreed += [_tell(name, *_answer(mouth, deadline)) for name, mouth in asked]
    return int(not all(agreed))


def _answer(mouth: socket.socket, deadline: float) -> tuple[bool, str]:
    mouth.settimeout(max(deadline - time.monotonic(), 0.001))
    try:
        return json.loads(mouth.recv(_LONGEST) or mouth.recv(_LONGEST))
    except TimeoutError:
        return False, f"the arm node has not answered for {SECONDS:g} s"


def _tell(namespace: str, agreed: bool, text: str) -> bool:
    print(f"{namespace}: {text}", file=sys.stdout if agreed else sys.stderr, flush=True)
    return agreed


def main() -> int:
    """Say the word by which this program was called."""
    word = Path(sys.argv[0]).name
    parser = argparse.ArgumentParser(word, description="Tell a running arm to confirm, pause, resume or stop.")
    parser.add_argument("namespace", nargs="?", help="which arm, if several are running; pause and stop reach all")
    return exit_status(word, lambda: say(word, parser.parse_args().namespace))
