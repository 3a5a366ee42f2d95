"""The monitor: the only way to the arm. It clips a delta, checks it, has it carried out and judges the result."""

from collections.abc import Callable

import numpy as np

from rade_sim.geometry import CLEAR
from rade_sim.jit import kernel
from rade_sim.margins import Margins
from rade_sim.messages import ADVERSARY, BLOCKED, PROTAGONIST, RUNNING, MoveResults, Moves, Transitions
from rade_sim.pose_error import draw_offsets
from rade_sim.shield import TRIES, Shield
from rade_sim.task import Rules

Backend = Callable[[Moves], MoveResults]
Propose = Callable[[np.ndarray, int], np.ndarray]  # worlds and the attempt, to their deltas in radians

_NO_OFFSETS = np.empty((0, 6))


@kernel
def _clip(deltas: np.ndarray, step: float, joints: np.ndarray, limits: np.ndarray, targets: np.ndarray) -> bool:
    """Clip `deltas` in place and fill in `targets`. Return whether all the deltas were finite."""
    for k in range(len(deltas)):
        for j in range(7):
            if not np.isfinite(deltas[k, j]):
                return False
            deltas[k, j] = min(max(deltas[k, j], -step), step)
            targets[k, j] = min(max(joints[k, j] + deltas[k, j], -limits[j]), limits[j])
    return True


class Monitor:
    """The state of a batch of worlds, and the one path by which it changes.

    `halt` stops an arm whose policy has asked for what is no move, and raises `Aborted`.
    """

    def __init__(
        self, rules: Rules, backend: Backend, worlds: int, halt: Callable[[str], object] | None = None
    ) -> None:
        self.rules, self._backend, self._halt = rules, backend, halt
        # An arm behind a controller is always guarded, though only the shield gives the policy more tries.
        settings = rules.settings
        self._tries = TRIES if settings.shield else () if settings.jumps else TRIES[:1]
        # On a simulator the adversary moves in the scene as written; the error is drawn when it hands over.
        self._adversary_margins = Margins(
            settings.adversary_margin / 1000, 0 if settings.jumps else settings.allowed_error
        )
        self.joints = np.zeros((worlds, 7))
        self.observations = np.zeros((worlds, rules.observation_size), np.float32)
        self.offsets = np.zeros((worlds, 6))
        self._fixed_centres = np.zeros((worlds, 3))
        self._distances = np.zeros(worlds)
        self._moves = np.zeros(worlds, np.int64)

    def begin(self, worlds: np.ndarray, starts: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Begin a turn at `starts`, and return the least clearance (m) on the way there.

        With `rng`, a simulator displaces the fixed object by the settings' pose error.
        """
        rules, offsets = self.rules, np.zeros((len(worlds), 6))
        if rng is not None and rules.settings.pose_error and rules.settings.jumps:
            offsets = draw_offsets(rules.geometry, starts, rules.settings.pose_error, rng)
        joints, contacts, clearances, _ = self._backend(Moves(worlds, starts, offsets))
        fixed_centres = rules.fixed_centre + offsets[:, :3]
        self.offsets[worlds], self._fixed_centres[worlds], self._moves[worlds] = offsets, fixed_centres, 0
        self.joints[worlds], self.observations[worlds] = joints, rules.observe(joints)
        self._distances[worlds] = rules.judge(joints, contacts, fixed_centres)[1]
        return clearances

    def step_protagonist(self, worlds: np.ndarray, propose: Propose) -> Transitions:
        """Make one move in each of `worlds`, unless the shield stops it."""
        rules, joints = self.rules, self.joints.take(worlds, 0)
        deltas, targets = self._aim(propose(worlds, 0), joints, rules.step)
        blocked = self._shield(worlds, joints, deltas, targets, propose) if self._tries else None
        before = self._distances.take(worlds)
        done = self._carry_out(PROTAGONIST, worlds, deltas / rules.step, targets, blocked)
        self._moves[worlds] = moves = self._moves.take(worlds) + 1
        done.rewards[:] = rules.settle(done.outcomes, moves, deltas, (before, done.distances), done.clearances)
        return done

    def step_adversary(self, worlds: np.ndarray, propose: Propose) -> Transitions:
        """Make one move in each of `worlds`, unless it would collide, leave the workspace or finish the task."""
        rules, joints = self.rules, self.joints.take(worlds, 0)
        deltas, targets = self._aim(propose(worlds, 0), joints, rules.adversary_step)
        clear = Shield(rules.geometry, self._adversary_margins, joints).allows(np.arange(len(worlds)), targets)
        outcomes, _ = rules.judge(targets, np.full(len(worlds), CLEAR), rules.fixed_centre)
        blocked = ~clear | (outcomes != RUNNING)
        return self._carry_out(ADVERSARY, worlds, deltas / rules.adversary_step, targets, blocked)

    def _aim(self, proposed: np.ndarray, joints: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        deltas, targets = np.array(proposed, np.float64, order="C"), np.empty_like(joints)
        error: Exception
        if deltas.shape != joints.shape:
            error = ValueError(f"joint deltas must have the shape {joints.shape}, but have {deltas.shape}")
        elif not _clip(deltas, step, joints, self.rules.limits, targets):
            error = FloatingPointError("the policy asked for a non-finite joint delta; no move was made")
        else:
            return deltas, targets
        if self._halt:
            self._halt(str(error))
        raise error

    def _shield(
        self, worlds: np.ndarray, joints: np.ndarray, deltas: np.ndarray, targets: np.ndarray, propose: Propose
    ) -> np.ndarray:
        """Replace moves that come too near by further tries. Return where none was found."""
        rules, blocked = self.rules, np.ones(len(joints), bool)
        shield = Shield(rules.geometry, rules.margins, joints)
        for attempt, length in enumerate(self._tries):
            rows = np.flatnonzero(blocked)
            if attempt:
                proposed = length * propose(worlds[rows], attempt)
                deltas[rows], targets[rows] = self._aim(proposed, joints[rows], rules.step)
            rows = rows[shield.keeps_margin(rows, targets[rows])]
            allowed = shield.allows_for_error(rows, targets[rows])
            blocked[rows[allowed]] = False
            if rules.settings.shield and len(rows := rows[~allowed]):
                others = shield.sidestep(rows, targets[rows], rules.step, rules.limits)
                found = np.isfinite(others).all(1)
                rows, others = rows[found], others[found]
                targets[rows], deltas[rows], blocked[rows] = others, others - joints[rows], False
            if not blocked.any():
                break
        return blocked

    def _carry_out(
        self, role: int, worlds: np.ndarray, actions: np.ndarray, targets: np.ndarray, blocked: np.ndarray | None
    ) -> Transitions:
        if blocked is not None:
            targets[blocked] = self.joints[worlds[blocked]]
        joints, contacts, clearances, _ = self._backend(Moves(worlds, targets, _NO_OFFSETS, role))
        outcomes, distances = self.rules.judge(joints, contacts, self._fixed_centres.take(worlds, 0))
        if blocked is not None:
            outcomes[blocked] = BLOCKED
        observations, following = self.observations.take(worlds, 0), self.rules.observe(joints)
        self.joints[worlds], self.observations[worlds], self._distances[worlds] = joints, following, distances
        rewards, actions = np.zeros(len(worlds)), actions.astype(np.float32)
        return Transitions(
            worlds, observations, actions, rewards, following, outcomes, joints, contacts, clearances, distances
        )
