"""Run a robot's driver so that it outlives the arm node. Its arguments are that node's lock file, and the command.

A launch signals all its processes at once. A driver that ended then would drop its link in the middle of the hold.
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
    """Return a failure if the driver ends by itself, however it does."""
    stop, parent = StopRequest(), os.getppid()
    driver = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)  # out of Ctrl-C's reach
    try:
        return _attend(driver, arm, stop, parent)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)  # and whatever it has started


def _attend(driver: subprocess.Popen[bytes], arm: Path, stop: StopRequest, parent: int) -> int:
    while not stop.since or (liveness.present(arm) and time.monotonic() < stop.since + ARM_SECONDS):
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
