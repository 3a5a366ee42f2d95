"""What every command and node does as a process: errors in one line, and signals."""

import atexit
import gc
import logging
import signal
import sys
import time
from collections.abc import Callable

from arl_common.errors import InputError

INTERRUPTED = 130
START_SECONDS = 120.0  # how long a process waits for another to be ready
# ROS 2's own set-up files choose SUBNET, so a simulation has to ask for loopback.
LOOPBACK = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "", "GZ_IP": "127.0.0.1"}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def printable(text: str) -> str:
    """Return one line in which a terminal finds nothing to obey."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _skip_last_collections() -> None:
    """Save a third of a short command's time. OMPL's bindings would report all that is not collected as leaked."""
    if "ompl" not in sys.modules:
        gc.freeze()


def exit_status(name: str, command: Callable[[], int | None]) -> int:
    """Run a command. Turn what a user can cause or mend into one line, and return the exit status."""
    gc.set_threshold(100_000)  # the default spends much of the time that torch and numba take to load
    atexit.register(_skip_last_collections)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("arl_policy").setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        return command() or 0
    except (KeyboardInterrupt, BrokenPipeError):
        return INTERRUPTED
    except (InputError, OSError, FloatingPointError, MemoryError) as error:
        print(printable(f"{name}: {error}"), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1


class StopRequest:
    """While one exists, Ctrl-C, SIGTERM and a closed terminal only ask for a stop. Call it to see if they have."""

    def __init__(self) -> None:
        self.since: float | None = None  # when the first request came, on the monotonic clock
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup means what it says
                signal.signal(number, self.make)

    def make(self, *_: object) -> None:
        """Ask for the stop."""
        self.since = self.since or time.monotonic()

    def __call__(self) -> bool:
        """Tell whether a stop was asked for."""
        return self.since is not None
