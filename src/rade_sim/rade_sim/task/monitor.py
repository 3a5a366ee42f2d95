"""The monitor: a policy's only way to the arm. It has a move chosen and made, and judges the result."""

from collections.abc import Callable

import numpy as np

from arl_common.protocol import ADVERSARY, PROTAGONIST
from rade_sim.collision.geometry import CLEAR, NOMINAL
from rade_sim.task.chooser import Chooser, Propose
from rade_sim.task.messages import BLOCKED, RUNNING, MoveResults, Moves, Transitions
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.shield import Shield
from rade_sim.task.state import STATE_SIZE, WorldState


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

    def begin(self, worlds: np.ndarray, states: WorldState, rng: np.random.Generator | None = None) -> np.ndarray:
        """Begin a turn at `states`, and return the least clearance (m) on the way there.

        With `rng`, a simulator draws the fixed object's placement and the errors of pose and grasp anew.
        """
        rules, geometry = self.rules, self.rules.geometry
        if rng is not None:
            states = rules.conditions.draw(states, rng)
        measured = self._backend(Moves.reset(worlds, states))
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
        return measured.clearances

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
