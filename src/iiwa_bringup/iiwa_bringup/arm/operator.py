"""The person at the arm: what they are shown, and their four commands."""

import time
from collections.abc import Callable

from arl_common.liveness import STOPPED

NOT_READY, WAITING, MOVING, PAUSED = "not ready", "waiting", "moving", "paused"
READY = "ready"  # for a goal; until one comes, other programs may move the arm
COMMANDS = ("confirm", "pause", "resume", "stop")
HALTING = ("pause", "stop")  # these hold however late they are received
STALE_SECONDS = 30.0  # after which the others no longer do

Reply = tuple[bool, str]  # whether a command was accepted, and a line for the operator


class Operator:
    """The arm's state as the operator sees it, and the commands that are waiting to be acted on.

    Unless `attended`, as in a rehearsal, every question counts as confirmed. `on_change` is called whenever the state
    or its detail changes, and `stop_gripper` as soon as a stop is received.
    """

    def __init__(
        self,
        attended: bool,
        on_change: Callable[[], None] = lambda: None,
        stop_gripper: Callable[[], None] = lambda: None,
    ) -> None:
        self.attended = attended
        self._on_change = on_change
        self._stop_gripper = stop_gripper
        self.state, self.detail = NOT_READY, "starting"
        self._shown_at = self._halted_at = time.monotonic()  # when these last changed, and the last pause or stop
        self.stops = 0  # how often the arm has been stopped
        self.cause = ""  # of the last stop
        self.paused = False
        self._confirmed = False
        self._stop_requested = False

    def show(self, state: str, detail: str = "") -> None:
        """Show what the arm is doing. A confirmation holds only for the question that it answered."""
        if (state, detail) != (self.state, self.detail):
            self.state, self.detail = state, detail
            self._confirmed = False
            self._shown_at = time.monotonic()
            self._on_change()

    def ask(self, question: str, idle: Callable[[], None]) -> None:
        """Call `idle` until the operator confirms."""
        if self.attended:
            self.show(WAITING, question)
            while not self._confirmed:
                idle()
            self._confirmed = False
            self.paused = False

    def note_stop(self, cause: str) -> None:
        """Count a stop of the arm, and show its cause."""
        self.stops += 1
        self.cause = cause
        self.paused = False
        self.show(STOPPED, cause)

    def take_stop(self) -> str | None:
        """Return, once, that the operator has asked for a stop."""
        if not self._stop_requested:
            return None
        self._stop_requested = False
        return "stopped by the operator"

    def receive(self, command: str, sent_at: float) -> Reply:
        """Answer one of the COMMANDS, however it came. `sent_at` is in seconds on the monotonic clock."""
        handler = {"confirm": self.confirm, "pause": self.pause, "resume": self.resume, "stop": self.stop}[command]
        if command in HALTING:
            self._halted_at = max(self._halted_at, sent_at)
            return handler()
        if sent_at < time.monotonic() - STALE_SECONDS:
            return False, f"said over {STALE_SECONDS:g} s ago; the arm is now {self.state}"
        before_halt = sent_at < self._halted_at
        before_question = command == "confirm" and sent_at < self._shown_at
        if before_halt or before_question:
            return False, f"said too early; the arm is now {self.state}"
        return handler()

    @property
    def summary(self) -> str:
        """The state, and its detail if it has one."""
        return f"{self.state}: {self.detail}" if self.detail else self.state

    def confirm(self) -> Reply:
        """Answer the present question. A confirmation is never kept for a later one."""
        if self.state != WAITING or self._stop_requested:
            return False, f"nothing to confirm; the arm is {self.summary}"
        self._confirmed = True
        return True, f"confirmed: {self.detail}"

    def pause(self) -> Reply:
        """Bring the arm to rest on its line, and keep the trial."""
        self.paused = True
        self._confirmed = False
        return True, "pausing; resume goes on"

    def resume(self) -> Reply:
        """Go on after a pause. It does not undo a stop."""
        if not self.paused or self.state in (NOT_READY, WAITING, STOPPED):
            return False, f"nothing to resume; the arm is {self.state}"
        self.paused = False
        return True, "resuming"

    def stop(self) -> Reply:
        """Bring the arm to rest on its line and the fingers to a halt, and abort the trial."""
        self._stop_requested = True
        self._confirmed = False
        self._stop_gripper()
        return True, "stopping the arm and the gripper until you confirm"
