"""The person at the arm: what they are shown, and their four words."""

import time
from collections.abc import Callable

from arl_common.liveness import STOPPED

NOT_READY, WAITING, MOVING, PAUSED = "not ready", "waiting", "moving", "paused"
WORDS = ("confirm", "pause", "resume", "stop")
HALTING = ("pause", "stop")  # these hold however late they are heard
STALE_SECONDS = 30.0  # after which the others no longer do

Reply = tuple[bool, str]


class Operator:
    """`tell` is called at every change. Unless `attended`, as in a rehearsal, every question counts as confirmed.

    `stop_gripper` is called at once when the operator says stop.
    """

    def __init__(
        self, attended: bool, tell: Callable[[], None] = lambda: None, stop_gripper: Callable[[], None] = lambda: None
    ) -> None:
        self.attended, self._tell, self._stop_gripper = attended, tell, stop_gripper
        self.state, self.detail = NOT_READY, "starting"
        self._shown_at = self._halted_at = time.monotonic()  # when these last changed, and the last pause or stop
        self.stops, self.cause = 0, ""
        self.paused = self._confirmed = self._stopping = False

    def show(self, state: str, detail: str = "") -> None:
        """Say what the arm is doing. A confirmation holds only for the question that it answered."""
        if (state, detail) != (self.state, self.detail):
            self.state, self.detail, self._confirmed = state, detail, False
            self._shown_at = time.monotonic()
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

    def hear(self, word: str, said: float) -> Reply:
        """Answer one of the WORDS, however it came. `said` is when it was sent, on the monotonic clock."""
        obey = {"confirm": self.confirm, "pause": self.pause, "resume": self.resume, "stop": self.stop}[word]
        if word in HALTING:
            self._halted_at = max(self._halted_at, said)
        elif said < time.monotonic() - STALE_SECONDS:
            return False, f"said over {STALE_SECONDS:g} s ago; the arm is now {self.state}"
        elif said < self._halted_at or (word == "confirm" and said < self._shown_at):
            return False, f"said too early; the arm is now {self.state}"
        return obey()

    def confirm(self) -> Reply:
        """Answer the present question. A confirmation is never kept for a later one."""
        if self.state != WAITING or self._stopping:
            return False, ": ".join(filter(None, (f"nothing to confirm; the arm is {self.state}", self.detail)))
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
        """Bring the arm to rest on its line and the fingers to a halt, and abort the trial."""
        self._stopping, self._confirmed = True, False
        self._stop_gripper()
        return True, "stopping the arm and the gripper until you confirm"
