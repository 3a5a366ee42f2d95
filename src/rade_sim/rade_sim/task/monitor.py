"""The monitor: a policy's only way to the arm. It has a move chosen and made, and judges the result."""

from collections.abc import Callable

import numpy as np

from arl_common.protocol import ADVERSARY, PROTAGONIST
from rade_sim.collision.geometry import CLEAR, NOMINAL
from rade_sim.task.belief import PoseBelief
from rade_sim.task.chooser import Chooser, Propose
from rade_sim.task.feeler import UNEXPLAINED, Ask, Feeler
from rade_sim.task.messages import BLOCKED, GUESSES_SENT, MOVE, PROBE, RETREAT, RUNNING, MoveResults, Moves, Transitions
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.shield import Shield
from rade_sim.task.state import STATE_SIZE, WorldState
from rade_sim.task.threading_in import UNREACHABLE, Threader, UnexplainedTouchError


class Monitor:
    """The states of a batch of worlds, and the one path by which they change.

    `backend` is a `Backend`, or a call to one in another process. `halt` stops an arm whose policy has asked for what
    is no move, and raises `Aborted`. The methods take `worlds`, an array of indices.
    """

    def __init__(
        self,
        rules: Rules,
        backend: Callable[[Moves], MoveResults],
        worlds: int,
        halt: Callable[[str], object] | None = None,
    ) -> None:
        self.rules, self._backend, self._halt = rules, backend, halt
        settings = rules.settings
        self._can_displace = settings.capabilities.can_displace
        self._chooser = Chooser(rules, halt)
        self._adversary_margins = rules.margins._replace(nominal=settings.adversary_margin / 1000)
        if self._can_displace:  # a simulator draws the error only when the adversary hands over
            self._adversary_margins = self._adversary_margins._replace(pose_error=0)

        self.states = np.zeros((worlds, STATE_SIZE))  # the rows of a `WorldState`
        self.observations = np.zeros((worlds, rules.observer.size), np.float32)
        # What follows from the states, kept because each move needs it.
        self.joints = np.zeros((worlds, 7))
        self._believed_offsets = np.zeros((worlds, 6))
        self._believed = np.tile(NOMINAL, (worlds, 1, 1))
        self._grasps = np.tile(NOMINAL, (worlds, 1, 1))
        self._fixed_centres = np.zeros((worlds, 3))
        self._distances = np.zeros(worlds)
        self._move_counts = np.zeros(worlds, np.int64)
        self.feelers: dict[int, Feeler] = {}  # with touch, by world
        self.threader = Threader(rules, backend, halt) if halt and settings.feels else None  # of an arm

    def begin(self, worlds: np.ndarray, states: WorldState, rng: np.random.Generator | None = None) -> np.ndarray:
        """Begin a turn at `states`, and return the least clearance (m) on the way there.

        With `rng`, a simulator draws the fixed object's placement and the errors of pose and grasp anew.
        """
        rules, geometry = self.rules, self.rules.geometry
        if rng is not None:
            states = rules.conditions.draw(states, rng)
        measured = self._reset(worlds, states)
        states = states._replace(joints=measured.joints)
        believed = displacements(states.believed_offset, geometry.fixed_centre)
        grasps = rules.grasps(states)
        fixed_centres = rules.fixed_centres(states)

        self.states[worlds] = states.rows()
        self.joints[worlds] = states.joints
        self._believed_offsets[worlds] = states.believed_offset
        self._believed[worlds] = believed
        self._grasps[worlds] = grasps
        self._fixed_centres[worlds] = fixed_centres
        self.observations[worlds] = rules.observer(states.joints, believed)
        _, self._distances[worlds] = rules.judge(states.joints, measured.contacts, fixed_centres, grasps)
        self._move_counts[worlds] = 0
        if rules.settings.feels:
            self._believe(worlds)
        return measured.clearances

    def _reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Bring the back end to `states`. With touch, an arm keeps what it has learned, and a simulator's is new."""
        if not self.rules.settings.feels:
            return self._backend(Moves.reset(worlds, states))
        for world, told in zip(worlds, states.believed_offset, strict=True):
            if self._can_displace or world not in self.feelers or not self.feelers[world].is_about(told):
                self.feelers[world] = Feeler(self.rules, self._chooser, told)
            self.feelers[world].begin()
        if self.threader and self._halt:
            try:
                return self.threader.thread(self.feelers[0].belief, states, self.joints[0])
            except UnexplainedTouchError:
                del self.feelers[0]
                self._halt(f"{UNREACHABLE}: {UNEXPLAINED}")
        measured = self._backend(Moves.reset(worlds, states))
        for world, joints in zip(worlds, measured.joints, strict=True):
            self.feelers[world].belief.cleared(joints)
        return measured

    def recall(self, belief: PoseBelief) -> None:
        """Have an arm go on from an earlier belief, for as long as the told pose is the same."""
        self.feelers[0] = Feeler(self.rules, self._chooser, belief.told)
        self.feelers[0].belief = belief

    def step_protagonist(self, worlds: np.ndarray, propose: Propose) -> Transitions:
        """Make one move in each of `worlds`, unless the shield refuses it."""
        rules = self.rules
        joints, believed = self.joints.take(worlds, 0), self._believed_offsets.take(worlds, 0)
        deltas, targets, refused = self._chooser.choose(worlds, joints, believed, propose)
        before = self._distances.take(worlds)
        made = self._carry_out(PROTAGONIST, worlds, deltas / rules.max_delta, targets, refused)
        numbers = self._move_counts.take(worlds) + 1
        self._move_counts[worlds] = numbers
        rules.mark_timeouts(made.outcomes, numbers)
        made.rewards[:] = rules.rewards(made.outcomes, numbers, deltas, (before, made.distances), made.clearances)
        return made

    def step_by_touch(self, worlds: np.ndarray, ask: Ask) -> Transitions:
        """Make one move in each of `worlds`, and retreat where it touches. That counts as a second move."""
        rules = self.rules
        starts, before = self.joints.take(worlds, 0), self._distances.take(worlds)
        feelers = [self.feelers[world] for world in worlds]
        chosen = [feeler.choose(joints, ask) for feeler, joints in zip(feelers, starts, strict=True)]
        targets, refused, near = map(np.array, zip(*chosen, strict=True))
        measured = MoveResults(starts.copy(), np.empty(len(worlds), np.int64), np.empty(len(worlds)))
        touched = np.zeros(len(worlds), bool)
        for kind, rows in ((PROBE, np.flatnonzero(near)), (MOVE, np.flatnonzero(~near))):
            if len(rows):
                results = self._send(kind, worlds[rows], targets[rows], refused[rows])
                measured.joints[rows], measured.contacts[rows], measured.clearances[rows] = results[:3]
                touched[rows] = [self._learn(worlds[row], starts[row], results, k) for k, row in enumerate(rows)]
        np.maximum(measured.clearances, 0, out=measured.clearances)
        touches = np.where(touched[:, None], measured.joints, np.nan)
        if touched.any():
            back = np.array([feelers[row].retreat(starts[row], touches[row]) for row in np.flatnonzero(touched)])
            results = self._send(RETREAT, worlds[touched], back, refused[touched])
            measured.joints[touched], measured.contacts[touched] = results[:2]

        self._believe(worlds)
        made = self._note(worlds, (targets - starts) / rules.max_delta, measured, refused)
        self._move_counts[worlds] += 1 + touched
        numbers = np.minimum(self._move_counts.take(worlds), rules.horizon)
        spreads = np.array([feeler.belief.spread for feeler in feelers])
        means = WorldState.from_rows(made.world_states).believed_offset
        in_doubt = not self._can_displace and rules.may_not_be_free(measured.joints, means, spreads)
        rules.mark_by_touch(made.outcomes, numbers, near, in_doubt)
        gone = (before, made.distances)
        made.rewards[:] = rules.rewards(made.outcomes, numbers, targets - starts, gone, made.clearances)
        guesses = np.array([feeler.belief.sample(GUESSES_SENT).ravel() for feeler in feelers], np.float32)
        return made._replace(touches=touches, spreads=spreads, guesses=guesses)

    def _send(self, kind: int, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Have the back end make moves by touch."""
        self._believe(worlds)
        results = self._backend(Moves(worlds, targets, self.states.take(worlds, 0), PROTAGONIST, kind, refused))
        self.joints[worlds] = self.states[worlds, :7] = results.joints
        return results

    def _learn(self, world: int, start: np.ndarray, results: MoveResults, row: int) -> bool:
        """Give a world's belief its `row` of the results, and tell whether that is a touch to retreat from.

        A touch that no guess explains stops an arm, and its belief is dropped. On a simulator it is a collision.
        """
        touched = results.contacts[row] in self.rules.geometry.of_objects
        if not (touched or results.contacts[row] == CLEAR):
            return False
        if self.feelers[world].belief.learn(start, results, row):
            return touched
        if self._halt:
            del self.feelers[world]
            self._halt(UNEXPLAINED)
        return False

    def _believe(self, worlds: np.ndarray) -> None:
        """Take the fixed object to be at the mean of the guesses."""
        rules = self.rules
        means = np.array([self.feelers[world].belief.mean for world in worlds])
        self.states[worlds] = WorldState.from_rows(self.states[worlds])._replace(believed_offset=means).rows()
        self._believed[worlds] = displacements(means, rules.geometry.fixed_centre)

    def step_adversary(self, worlds: np.ndarray, propose: Propose) -> Transitions:
        """Make one move in each of `worlds`, unless it would collide, leave the workspace or finish the task."""
        rules = self.rules
        joints = self.joints.take(worlds, 0)
        deltas, targets = self._chooser.clip(propose(worlds, 0), joints, rules.adversary_max_delta)
        shield = Shield(rules.geometry, self._adversary_margins, joints, self._believed_offsets.take(worlds, 0))
        allowed = shield.allows(np.arange(len(worlds)), targets)
        outcomes, _ = self._judge(worlds, targets, np.full(len(worlds), CLEAR))
        refused = ~allowed | (outcomes != RUNNING)
        return self._carry_out(ADVERSARY, worlds, deltas / rules.adversary_max_delta, targets, refused)

    def _judge(self, worlds: np.ndarray, joints: np.ndarray, contacts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.rules.judge(joints, contacts, self._fixed_centres.take(worlds, 0), self._grasps.take(worlds, 0))

    def _carry_out(
        self, role: int, worlds: np.ndarray, actions: np.ndarray, targets: np.ndarray, refused: np.ndarray | None
    ) -> Transitions:
        """Have the back end make the moves that are not `refused`. Return the transitions, as yet without rewards."""
        if refused is not None:
            targets[refused] = self.joints[worlds[refused]]
        measured = self._backend(Moves.move(worlds, targets, role, refused))
        return self._note(worlds, actions, measured, refused)

    def _note(
        self, worlds: np.ndarray, actions: np.ndarray, measured: MoveResults, refused: np.ndarray | None
    ) -> Transitions:
        """Take the worlds to be as `measured`. Return the transitions there, as yet without rewards."""
        outcomes, distances = self._judge(worlds, measured.joints, measured.contacts)
        if refused is not None:
            outcomes[refused] = BLOCKED
        observations = self.observations.take(worlds, 0)
        following = self.rules.observer(measured.joints, self._believed.take(worlds, 0))
        self.joints[worlds] = measured.joints
        self.states[worlds, :7] = measured.joints
        self.observations[worlds] = following
        self._distances[worlds] = distances
        return Transitions(
            worlds,
            observations,
            actions.astype(np.float32),
            np.zeros(len(worlds)),
            following,
            outcomes,
            self.states.take(worlds, 0),
            measured.contacts,
            measured.clearances,
            distances,
        )
