"""The server node. With `serve:=true` it takes the place of the trials, and serves `disentangle` and `entangle`."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from arl_interfaces.action import Disentangle, Entangle
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from arl_common.errors import Aborted, InputError
from arl_common.liveness import IDLE
from arl_common.process import printable
from arl_common.protocol import Observations
from arl_common.ros.graph_node import POLL_SECONDS, GraphNode, run_node
from arl_policy.evaluation.admission import admit
from arl_policy.evaluation.episodes import ABORTED
from iiwa_bringup.arm.operator import MOVING, PAUSED, READY, WAITING
from iiwa_bringup.nodes.pose_source import is_given
from iiwa_bringup.nodes.requester import TICK_SECONDS, Requester
from iiwa_bringup.trials.goals import Goals, Status
from iiwa_bringup.trials.placing import REFUSED, RefusedError
from rade_sim.task.state import WorldState

SUCCESS, CANCELED = "success", "canceled"
POSE_SECONDS = 2.0  # that a goal waits for the live pose to be steady
REPLY_SECONDS = 0.3  # for a last result to leave, when the node ends
QUEUED_EVENTS = 50  # the most that are handled at once, after the node has been busy
IN_CONTROL = (IDLE, MOVING, PAUSED)  # the arm's states during a goal
CAUSES = {
    "blocked": "the shield found no move that keeps its margins",
    "timeout": "the policy has used all its moves",
    "workspace": "the held object has left task.workspace",
}


class _Goal(NamedTuple):
    """A goal that has been accepted, what carries it out, and where its result goes."""

    handle: Any
    result: Any
    work: Callable[[Any, Any], None]
    done: Future


class Server:
    """Carries out one goal at a time. Callbacks only note a goal, as its work spins the node."""

    def __init__(self, graph_node: GraphNode) -> None:
        self._graph_node = graph_node
        requester = self._requester = Requester(graph_node, for_goals=True)
        rules, sets = requester.rules, requester.settings.starts
        self._goals = Goals(graph_node.run, rules, requester.ask, self._simulated_policy, sets, self._announce)
        self._goal: _Goal | None = None
        self._busy = False  # from a goal's acceptance to its result
        self._count = 0
        with contextlib.suppress(InputError):  # loads what the simulation needs, so that the first goal does not wait
            admit(rules, requester.actor, rules.scene.find_starts(sets[0])[0], np.full(6, 1e-6))

    def serve(self) -> None:
        """Offer the actions once the arm is ready or asks its operator, and serve them until a signal comes."""
        graph_node, stop = self._graph_node, self._requester.stop
        self._requester.connect()
        graph_node.hold_lock()
        while graph_node.arm.state not in (READY, WAITING) and not stop():
            graph_node.spin(POLL_SECONDS)
        self._offer(Disentangle, "disentangle", self._disentangle, distance=math.nan, clearance=math.nan)
        self._offer(Entangle, "entangle", self._entangle)
        print(f"Serving {graph_node.node.resolve_topic_name('disentangle')}.", flush=True)
        while not stop():
            if self._goal:
                self._carry_out(self._goal)
            else:
                self._release_arm()
                graph_node.spin(POLL_SECONDS)
        raise KeyboardInterrupt

    def _offer(self, kind: Any, name: str, work: Callable[[Any, Any], None], **unknown: float) -> None:
        def decide(_: Any) -> GoalResponse:
            return GoalResponse.REJECT if self._busy else GoalResponse.ACCEPT

        def begin(handle: Any) -> None:
            self._busy = True  # only now, as rclpy drops an accepted goal whose caller it cannot answer
            handle.execute()

        async def execute(handle: Any) -> Any:
            goal = self._goal = _Goal(handle, kind.Result(**unknown), work, Future())
            await goal.done
            return goal.result

        ActionServer(
            self._graph_node.node,
            kind,
            name,
            execute,
            callback_group=ReentrantCallbackGroup(),
            goal_callback=decide,
            handle_accepted_callback=begin,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    def _carry_out(self, goal: _Goal) -> None:
        """Do a goal's work, leave the arm to other programs, and only then give the result."""
        graph_node, requester, result = self._graph_node, self._requester, goal.result
        stops = graph_node.arm.stops

        def give_up() -> str | None:
            if graph_node.arm.stops > stops:  # between two requests, so that it now awaits its operator
                return str(graph_node.arm.cause)
            return "canceled by the caller" if goal.handle.is_cancel_requested else None

        requester.give_up = give_up
        try:
            try:
                goal.work(goal.handle, result)
            except Aborted as cause:
                result.outcome = REFUSED if isinstance(cause, RefusedError) else ABORTED
                result.cause = str(cause)
            requester.unlatch()
            self._release_arm()
        except BaseException as error:
            result.outcome, result.cause = result.outcome or ABORTED, result.cause or requester.explain(error)
            self._answer(goal)
            self._spin_for(REPLY_SECONDS)
            raise
        self._answer(goal)
        if requester.stop():
            self._spin_for(REPLY_SECONDS)

    def _answer(self, goal: _Goal) -> None:
        result = goal.result
        if result.outcome == SUCCESS:
            goal.handle.succeed()
        elif goal.handle.is_cancel_requested:
            if result.outcome in (REFUSED, ABORTED):
                result.outcome = CANCELED
            goal.handle.canceled()
        else:
            goal.handle.abort()
        goal.done.set_result(None)
        self._goal, self._busy = None, False
        self._count += 1
        name = goal.work.__name__.lstrip("_")
        print(
            printable(": ".join(filter(None, (f"Goal {self._count}, {name}", result.outcome, result.cause)))),
            flush=True,
        )

    def _spin_for(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._graph_node.spin(TICK_SECONDS)

    def _release_arm(self) -> None:
        """Tell an arm that is in control that no goal needs it, until it says that it is not."""
        told_at, deadline = -math.inf, time.monotonic() + self._graph_node.deadline
        while self._graph_node.arm.state in IN_CONTROL and not self._requester.stop():
            if time.monotonic() > deadline:
                raise TimeoutError(f"the arm node has been silent for {self._graph_node.deadline:g} s")
            if time.monotonic() > told_at + TICK_SECONDS:
                told_at = time.monotonic()
                self._requester.interrupt("the goal is over")
            self._graph_node.spin(TICK_SECONDS)

    def _latch(self, handle: Any) -> np.ndarray:
        """Return the fixed object's offset (6,) for a goal. Raise `RefusedError` unless that and the arm are ready."""
        requester, arm = self._requester, self._graph_node.arm
        if arm.state != READY:
            raise RefusedError(f"the arm is {arm.state}: {arm.detail}")
        pose = handle.request.pose
        deadline = time.monotonic() + POSE_SECONDS
        try:
            given = requester.source.offset(pose) if is_given(pose) else None
        except InputError as problem:
            raise RefusedError(f"the goal's pose: {problem}") from None
        while True:
            try:
                return requester.latch(given)
            except InputError as problem:
                if time.monotonic() > deadline or handle.is_cancel_requested:
                    raise RefusedError(str(problem)) from None
            self._graph_node.spin(TICK_SECONDS)

    def _heed(self, events: int) -> None:
        """Handle up to so many `events`. Raise `RefusedError` if the goal was canceled, or the object has moved."""
        for _ in range(events):
            self._graph_node.spin(0)
        if cause := self._requester.reason():
            raise RefusedError(cause)

    def _simulated_policy(self, asked: Observations) -> np.ndarray:
        """Act in a simulated attempt. By touch those take seconds, in which callers must still be answered."""
        self._heed(1)
        return self._requester.actor(asked)

    def _announce(self, label: str, state: WorldState) -> None:
        self._heed(QUEUED_EVENTS)
        self._requester.announce(label, state)

    def _disentangle(self, handle: Any, result: Any) -> None:
        offset = self._latch(handle)
        result.pose = self._requester.source.message(offset)

        def report(status: Status) -> None:
            result.moves, result.touches, result.distance = status.moves, status.touches, status.distance
            result.clearance = float(np.fmin(result.clearance, status.clearance))
            handle.publish_feedback(Disentangle.Feedback(**status._asdict()))

        episode = self._goals.disentangle(offset, report, self._requester.explain)
        if episode is None:
            result.outcome, result.cause = SUCCESS, "the object was free already"
            return
        result.outcome = episode.outcome
        result.moves = len(episode.path) - 1
        result.clearance = max(0.0, episode.clearance)
        if episode.contact:
            result.cause = "the {} touched the {}".format(*episode.contact)
        else:
            result.cause = episode.notes.get("cause") or CAUSES.get(episode.outcome, "")

    def _entangle(self, handle: Any, result: Any) -> None:
        offset = self._latch(handle)
        result.start = self._goals.choose_start(handle.request.start)
        self._goals.entangle(offset, result.start)
        result.outcome = SUCCESS


def _serve(graph_node: GraphNode) -> None:
    server = Server(graph_node)
    with graph_node.ending_run():
        server.serve()


def main() -> int:
    """Run the node."""
    return run_node("server", _serve)
