"""Run a robot's driver so that it outlives the arm node. Its arguments are that node's lock file, and the command.

A launch signals all its processes at once. A driver that ended then would disconnect in the middle of the hold.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from arl_common import liveness
from arl_common.process import StopRequest

ARM_SECONDS, DRIVER_SECONDS = 2.0, 6.0  # that each is given to end


def main(arm: Path, command: list[str]) -> int:
    """Run the driver, and return the exit status. That is a failure if the driver ends by itself, however it does."""
    stop = StopRequest()
    parent = os.getppid()
    driver = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)  # out of Ctrl-C's reach
    try:
        return _supervise(driver, arm, stop, parent)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)  # and whatever it has started


def _is_needed(arm: Path, stop: StopRequest) -> bool:
    """Tell whether the driver must run on: until a stop, and then while the arm node lives, up to ARM_SECONDS."""
    if stop.since is None:
        return True
    return liveness.is_locked(arm) and time.monotonic() < stop.since + ARM_SECONDS


def _supervise(driver: subprocess.Popen[bytes], arm: Path, stop: StopRequest, parent: int) -> int:
    while _is_needed(arm, stop):
        if driver.poll() is not None:
            return driver.returncode or 1
        if os.getppid() != parent:
            stop.make()
        time.sleep(0.05)
    time.sleep(0.5)  # for the braking tail of an arm node that was killed
    driver.send_signal(signal.SIGINT)
    with contextlib.suppress(subprocess.TimeoutExpired):
        driver.wait(DRIVER_SECONDS)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
