"""The person at the arm: what they are shown, and their four words."""

import time
from collections.abc import Callable

from rade_sim.messages import STOPPED

NOT_READY, WAITING, MOVING, PAUSED = "not ready", "waiting", "moving", "paused"
WORDS = ("confirm", "pause", "resume", "stop")

Reply = tuple[bool, str]


class Operator:
    """`tell` is called at every change. Unless `attended`, as in a rehearsal, every question counts as confirmed."""

    def __init__(self, attended: bool, tell: Callable[[], None] = lambda: None) -> None:
        self.attended, self._tell = attended, tell
        self.state, self.detail = NOT_READY, "starting"
        self.since = time.monotonic()  # when these last changed
        self.stops, self.cause = 0, ""
        self.paused = self._confirmed = self._stopping = False

    def show(self, state: str, detail: str = "") -> None:
        """Say what the arm is doing. A confirmation holds only for the question that it answered."""
        if (state, detail) != (self.state, self.detail):
            self.state, self.detail, self._confirmed = state, detail, False
            self.since = time.monotonic()
            self._tell()

    def ask(self, question: str, idle: Callable[[], None]) -> None:
        """Call `idle` until the operator confirms."""
        if self.attended:
            self.show(WAITING, question)
            while not self._confirmed:
                idle()
            self._confirmed = self.paused = False

    def note_stop(self, cause: str) -> None:
        """Say that the arm was stopped."""
        self.stops, self.cause, self.paused = self.stops + 1, cause, False
        self.show(STOPPED, cause)

    def take_stop(self) -> str | None:
        """Return, once, that the operator has asked for a stop."""
        stopping, self._stopping = self._stopping, False
        return "stopped by the operator" if stopping else None

    def confirm(self) -> Reply:
        """Answer the present question. A confirmation is never kept for a later one."""
        if self.state != WAITING or self._stopping:
            return False, f"nothing to confirm; the arm is {self.state}" + f": {self.detail}" * bool(self.detail)
        self._confirmed = True
        return True, f"confirmed: {self.detail}"

    def pause(self) -> Reply:
        """Bring the arm to rest on its line, and keep the trial."""
        self.paused, self._confirmed = True, False
        return True, "pausing; resume goes on"

    def resume(self) -> Reply:
        """Go on after a pause. It does not undo a stop."""
        if not self.paused or self.state in (NOT_READY, WAITING, STOPPED):
            return False, f"nothing to resume; the arm is {self.state}"
        self.paused = False
        return True, "resuming"

    def stop(self) -> Reply:
        """Bring the arm to rest on its line, and abort the trial."""
        self._stopping, self._confirmed = True, False
        return True, "stopping the arm until you confirm; a command that the gripper has begun is finished"
