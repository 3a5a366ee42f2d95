"""What the trials node and the server share: asking the monitor, latching the pose, and interrupting the arm."""

import time
from collections.abc import Callable

import numpy as np
from arl_interfaces.msg import Interrupt, Placement

from arl_common import liveness
from arl_common.errors import Aborted, InputError
from arl_common.liveness import IDLE
from arl_common.process import StopRequest
from arl_common.protocol import EpisodeRequest
from arl_common.ros.graph_node import LATCHED, GraphNode, Inbox, Outbox, caller
from arl_policy.runs.policy_file import POLICY_FILE, load_actor
from iiwa_bringup.arm.guards import INTERRUPTED
from iiwa_bringup.arm.operator import MOVING, READY
from iiwa_bringup.nodes.pose_source import PoseSource
from iiwa_bringup.trials.tracker import PoseOptions
from rade_sim.nodes.world import read_world
from rade_sim.task.messages import Transitions, field_widths
from rade_sim.task.state import WorldState

TICK_SECONDS = 0.02  # between looks for a reason to interrupt the arm
SHOW_SECONDS = 0.1  # between looks at the live pose, to show it
SHOWN_CHANGE = 0.0005  # metres and radians


class Requester:
    """Takes the trainer's place in a deployment.

    From `latch` to `unlatch`, the arm is interrupted if the fixed object is seen elsewhere. A pose that is merely lost,
    as when the arm hides the object, interrupts only an arm that is waiting or paused.
    """

    def __init__(self, graph_node: GraphNode, for_goals: bool = False) -> None:
        self._graph_node = graph_node
        node = graph_node.node
        self.rules, self.settings = read_world(graph_node.run)
        self.actor = load_actor(graph_node.run / POLICY_FILE, self.rules, self.settings.seed)
        graph_node.widths = field_widths(self.rules.observer.size)
        self.stop = graph_node.stop = StopRequest()
        replies = Inbox(graph_node, Transitions, "transitions", "monitor", patience=2)
        self._requests = Outbox(graph_node, EpisodeRequest, "episode_requests", "monitor")
        self._call = caller(self._requests, replies)
        self._interrupts = node.create_publisher(Interrupt, "interrupt", 10)
        self._placements = node.create_publisher(Placement, "placement", LATCHED)
        self.source = PoseSource(node, self.rules, PoseOptions.read(graph_node.run), for_goals)
        self.give_up: Callable[[], str | None] = lambda: None  # a further reason to interrupt the arm
        self._is_latched = False
        self._watched: np.ndarray | None = None  # the tracked offset (6,) at the time of latching
        self._needs_tracker = False  # whether that is the latched one
        self._movement: str | None = None  # the first that was seen since
        self._asking = False
        self._shown = np.zeros(6)
        self._stops = 0  # how often the arm had been stopped when the present attempt began
        node.create_timer(TICK_SECONDS, self._supervise)
        if self.source.tracker:
            node.create_timer(SHOW_SECONDS, self._show_tracked)

    def connect(self) -> None:
        """Wait until the monitor listens."""
        self._requests.connect()

    def latch(self, given: np.ndarray | None = None) -> np.ndarray:
        """Return the fixed object's offset (6,) for an attempt: the `given` one, the live one, or else the scene's.

        Raise an `InputError` if the live one is needed and is not fit for use.
        """
        self.unlatch()
        tracker = self.source.tracker
        try:
            self._watched = tracker.steady() if tracker else None
        except InputError:
            if given is None:
                raise
        self._is_latched = True
        self._needs_tracker = given is None and tracker is not None
        if given is not None:
            return given
        return np.zeros(6) if self._watched is None else self._watched

    def unlatch(self) -> None:
        """Let the fixed object be moved."""
        self._is_latched = self._needs_tracker = False
        self._watched = self._movement = None

    def announce(self, label: str, state: WorldState) -> None:
        """Tell the display and the bag of the start of an attempt."""
        self._shown = state.believed_offset[0]
        self._placements.publish(Placement(offset=self._shown, start=label, joints=state.joints[0].tolist()))

    def ask(self, request: EpisodeRequest) -> Transitions:
        """Have the monitor carry out a request. Raise `Aborted` if the arm is stopped or interrupted."""
        if self.stop() and request.reset_only:  # in an attempt, the arm's answer says why it ends
            raise KeyboardInterrupt
        if request.move == 1:
            self._stops = self._graph_node.arm.stops
        if cause := self.reason():
            self.interrupt(cause)  # so that the bag shows why no move follows
            raise Aborted(cause)
        self._asking = True
        try:
            return self._call(request)
        finally:
            self._asking = False

    def interrupt(self, cause: str) -> None:
        """Have the arm give up what it is doing."""
        self._interrupts.publish(Interrupt(sent_at=time.monotonic(), cause=cause))

    def explain(self, error: BaseException) -> str:
        """Return why an attempt has ended. Prefer what the arm saw: by now, the end of one node has ended others."""
        graph_node = self._graph_node
        if graph_node.arm.stops > self._stops:
            return str(graph_node.arm.cause)
        if failure := liveness.first_failure(graph_node.run):
            return failure
        if not liveness.is_locked(graph_node.run / liveness.FOLDER / "arm"):
            return "the arm node has died"
        return str(error) or INTERRUPTED

    def reason(self) -> str | None:
        """Return why the arm is not to go on, if it is not."""
        tracker = self.source.tracker
        if tracker and self._watched is not None:
            self._movement = self._movement or tracker.movement(self._watched)
        if cause := self.give_up() or self._movement:
            return cause
        if tracker and self._needs_tracker and self._graph_node.arm.state not in (IDLE, MOVING, READY):
            try:
                tracker.steady()
            except InputError as problem:
                return str(problem)
        return None

    def _supervise(self) -> None:
        if self._asking and (cause := self.reason()):
            self.interrupt(cause)

    def _show_tracked(self) -> None:
        """Between attempts, let the display and a rehearsal's simulator follow the live pose."""
        assert self.source.tracker
        if self._is_latched:
            return
        try:
            offset = self.source.tracker.steady()
        except InputError:
            return
        if np.abs(offset - self._shown).max() > SHOWN_CHANGE:
            self._shown = offset
            self._placements.publish(Placement(offset=offset))
