"""The operator's one-word commands: confirm, pause, resume and stop. Each calls the arm node's service of that name."""

import argparse
import contextlib
import json
import multiprocessing
import os
import platform
import sys
import time
from pathlib import Path
from typing import Any

from platformdirs import user_state_path
from std_srvs.srv import Trigger

from rade_sim import presence
from rade_sim.inputs import InputError
from rade_sim.nodes.link import Link
from rade_sim.process import exit_status

# A file for each arm node of this user on this machine, so that a word never reaches someone else's arm.
ARMS = user_state_path("arl") / "arms" / platform.node()
NETWORK = ("ROS_DOMAIN_ID", "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_STATIC_PEERS", "RMW_IMPLEMENTATION")
SECONDS, ATTEMPT_SECONDS = 30.0, 3.0
HALTING = ("pause", "stop")  # these reach all arms, and may be said twice


def _ask(word: str, service: str, seconds: float) -> Trigger.Response | None:
    """Join the graph and call the service. Return None if trying again is both called for and safe."""
    with contextlib.closing(Link(word)) as link:
        client, reply = link.node.create_client(Trigger, service), None
        try:
            link.wait(client.service_is_ready, seconds, "the arm node has not appeared")
            patience = seconds if word in HALTING else SECONDS
            link.wait((reply := client.call_async(Trigger.Request())).done, patience, "the arm node has been silent")
        except TimeoutError:
            if reply and word not in HALTING:  # a second confirmation could answer a later question
                raise
            return None
        return reply.result()


def _call(word: str, arm: dict[str, Any]) -> bool:
    for name, value in arm["network"].items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})
    deadline, seconds = time.monotonic() + SECONDS, ATTEMPT_SECONDS
    while not (reply := _ask(word, f"{arm['namespace'].rstrip('/')}/{word}", seconds)):  # DDS can lose first words
        if (seconds := min(2 * seconds, deadline - time.monotonic())) <= 0:  # or be slow to discover
            raise TimeoutError(f"the arm node of {arm['namespace']} has not answered for {SECONDS:g} s")
    print(f"{arm['namespace']}: {reply.message}", file=sys.stdout if reply.success else sys.stderr)
    return bool(reply.success)


def _exit_after_call(word: str, arm: dict[str, Any]) -> None:
    sys.exit(exit_status(word, lambda: int(not _call(word, arm))))


def _say(word: str, namespace: str | None) -> int:
    arms = [json.loads(path.read_bytes()) for path in sorted(ARMS.glob("*")) if presence.present(path)]
    names = ", ".join(arm["namespace"] for arm in arms)
    arms = [arm for arm in arms if not namespace or arm["namespace"].strip("/") == namespace.strip("/")]
    if not arms:
        raise InputError(f"no such arm; these are running: {names}" if names else "you have no arm running here")
    if len(arms) > 1 and word not in HALTING:
        raise InputError(f"several arms are running; name one of {names}")
    if len(arms) == 1:
        return int(not _call(word, arms[0]))
    # All at once, so that an arm which does not answer delays no other's stop.
    callers = [multiprocessing.get_context("fork").Process(target=_exit_after_call, args=(word, arm)) for arm in arms]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    return int(any(caller.exitcode for caller in callers))


def main() -> int:
    """Say the word by which this program was called."""
    word = Path(sys.argv[0]).name
    parser = argparse.ArgumentParser(word, description=__doc__)
    parser.add_argument("namespace", nargs="?", help="which arm, if several are running; pause and stop reach all")
    return exit_status(word, lambda: _say(word, parser.parse_args().namespace))
