"""Algorithms 1 and 2 of the thesis: who acts, stores and learns when."""

import collections
import contextlib
import math
from typing import NamedTuple

import numpy as np

from arl_common.errors import Aborted
from arl_common.protocol import ADVERSARY, PROTAGONIST, RIVALS, ROLES, EpisodeRequest
from arl_common.rollout import rollout
from arl_common.seeding import generator
from arl_policy.curriculum.archive import Archive
from arl_policy.curriculum.cases import LearnedCases, RandomCases
from arl_policy.curriculum.exploration import Exploration
from arl_policy.learning.agent import Agent, Learner
from arl_policy.learning.choosers import CHOOSERS, Chooser
from arl_policy.learning.plugins import find
from arl_policy.learning.priorities import rule_named
from arl_policy.learning.settings import LEARNERS, LearningSettings
from arl_policy.learning.state import Stored
from arl_policy.learning.worlds import Experience, Problem, Worlds


class Round(NamedTuple):
    """One episode in each world. Each field has a value a world."""

    success: np.ndarray
    protagonist_return: np.ndarray
    adversary_return: np.ndarray
    adversary_moves: np.ndarray  # those that were carried out


def chooser_of(settings: LearningSettings) -> type[Chooser]:
    """Return the settings' way to choose starts."""
    return CHOOSERS.get(settings.adversary) or find("adversary", settings.adversary, Chooser)


def _learner_kind(name: str) -> type[Learner]:
    return find("learner", f"arl_policy.learning.learners.{name}:{name.title()}" if name in LEARNERS else name, Learner)


def learner_of(problem: Problem, settings: LearningSettings) -> Learner:
    """Return the settings' learner, in the problem's shape."""
    inputs = problem.observation_space.shape[0]
    if settings.shared_critic:
        inputs += 1  # which tells the agents apart
    return _learner_kind(settings.learner)(inputs, problem.action_space.shape[0], settings.hidden)


def check_plugins(settings: LearningSettings) -> None:
    """Raise an `InputError` unless the user's own learner, chooser and priority rule can be found."""
    chooser_of(settings)
    _learner_kind(settings.learner)
    rule_named(settings.replay)


class Schedule:
    """Alternating phases of K_A and K_P episodes, each rounded up to whole batches of worlds.

    In every episode the adversary moves, then the protagonist goes on from there, and both are given their
    transitions. Only the agent whose phase it is learns: off-policy after each of its steps, on-policy between rounds.
    """

    def __init__(self, problem: Problem, settings: LearningSettings, worlds: Worlds) -> None:
        self._settings, self._worlds = settings, worlds
        self._rng = generator(settings.seed, "starts")
        kind = chooser_of(settings)
        learner = learner_of(problem, settings)
        self.agents: list[Agent] = [learner.agent(ROLES[PROTAGONIST], settings)]
        if kind.learns or kind.pushes:
            own = settings.model_copy(
                update={"target_entropy": settings.adversary_entropy, "rollout": settings.adversary_rollout}
            )
            self.agents.append(learner.agent(ROLES[ADVERSARY], own, self.agents[0] if settings.shared_critic else None))
        self._archive: Archive | None = None
        if settings.archive and kind.moves:
            self._archive = Archive(problem.starts, problem.coordinates, settings)
        self._cases: RandomCases | None = None
        if problem.cases and kind.moves and not self._archive:
            self._cases = RandomCases(problem.cases)
            if settings.cases == "learned":
                self._cases = LearnedCases(problem.cases, problem.starts, generator(settings.seed, "cases"))
        self.chooser = kind(problem, self.agents[PROTAGONIST], self._archive or self._cases)
        self._exploration: Exploration | None = None
        if self._archive:
            self._exploration = Exploration(self._archive, self.chooser, settings, self._walk, self._rng)
        self._adversary_rounds = math.ceil(settings.adversary_episodes / settings.worlds)
        self._cycle = self._adversary_rounds + math.ceil(settings.k / settings.worlds)
        # The discounted length of the adversary's whole turn.
        self._longest = (1 - settings.gamma**settings.adversary_horizon) / (1 - settings.gamma)
        self._handed = problem.starts[:0]
        self._sent: dict[int, int] = {}  # for each role, the version of the weights that its actor has
        self.rounds = self.steps = self.episodes = 0

    @property
    def phase(self) -> int:
        """The role that learns in the next round."""
        return ADVERSARY if self.rounds % self._cycle < self._adversary_rounds else PROTAGONIST

    @property
    def hand_overs(self) -> np.ndarray:
        """The coordinates at which the protagonist began in the last round."""
        problem = self.chooser.problem
        return problem.cases.coordinates(self._handed) if problem.cases else self._handed[:, : problem.coordinates]

    @property
    def progress(self) -> float:
        """The share of the budget that is spent. The run is over at 1."""
        settings = self._settings
        return max(self.steps / (settings.steps or math.inf), self.episodes / (settings.episodes or math.inf))

    def play_round(self) -> Round:
        """Play one episode in each world. Between rounds, nothing is in flight and `state` is complete."""
        count = self._settings.worlds
        for agent in self.agents:
            agent.anneal(self.steps, self.episodes)
        result = Round(*np.zeros((len(Round._fields), count)))
        with contextlib.suppress(Aborted):  # the move that was stopped is not stored, and the episode is not counted
            if self._exploration:
                self._exploration.before_round()
            starts = self._origins()
            in_place = False
            if self.chooser.moves:
                in_place = self._adversary_turn(starts, result)
            self._handed = starts
            self._protagonist_turn(starts, in_place, result)
            if self._cases:
                self._cases.note(starts, result.success == 0, self._rng)
            if self._exploration:
                self._exploration.after_round(starts, result.success > 0)
            if self.phase == PROTAGONIST:
                self.episodes += count
        for agent in self.agents:
            agent.learn(round_over=True)
        self.rounds += 1
        return result

    def _origins(self) -> np.ndarray:
        """Return the states at which a round sets out. A chooser may give only their coordinates; the rest is 0."""
        chosen = self.chooser.origins(self._settings.worlds, self._rng)
        missing = self.chooser.problem.starts.shape[1] - chosen.shape[1]
        return np.pad(chosen, ((0, 0), (0, missing))) if missing else chosen

    def _walk(self, starts: np.ndarray) -> Experience:
        """Return the last step of a random walk of the adversary from each of `starts`. Nothing of it is stored."""
        moves = self._settings.scout_moves
        walk = rollout(self._step, self.rounds, ADVERSARY, starts, moves=moves, exploring=True, at_random=True)
        return collections.deque(walk, maxlen=1).pop()

    def _adversary_turn(self, states: np.ndarray, result: Round) -> bool:
        """Let the adversary move on from `states`, and leave in them the last clear ones.

        Return whether the worlds are there. They are not after a contact that the monitor did not foresee.
        """
        horizon = self._settings.adversary_horizon
        in_place = True
        for move, step in enumerate(rollout(self._step, self.rounds, ADVERSARY, states, moves=horizon), 1):
            made = step.running
            in_place &= bool((made | step.refused).all())
            states[step.worlds[made]] = step.states[made]
            result.adversary_moves[step.worlds] += made
            if self.chooser.learns:
                earned = self.chooser.reward(step.states, step.next_observations)
                # A refusal pays less than going on could; without a bound on that, less than staying about here would.
                bound = self.chooser.least_reward()
                least = bound if math.isfinite(bound) else np.minimum(earned, 0)
                rewards = np.where(made, earned, least * self._longest - 1)
                result.adversary_return[step.worlds] += rewards
                self._store(ADVERSARY, step, step.actions, rewards, ~made | (move == horizon))
        return in_place

    def _protagonist_turn(self, starts: np.ndarray, in_place: bool, result: Round) -> None:
        """Let the protagonist move from `starts` until every episode has ended. The worlds may be `in_place` there."""
        problem = self.chooser.problem
        role = RIVALS if self.chooser.pushes else PROTAGONIST
        detours = problem.detour_left(starts) if problem.detour_left else np.zeros(len(starts))
        for step in rollout(self._step, self.rounds, role, None if in_place else starts):
            self.steps += len(step.worlds)
            rewards, actions = step.rewards, step.actions
            if problem.detour_left:  # progress along the way out counts, and not only that in a straight line
                left = np.where(step.succeeded, 0, problem.detour_left(step.states))
                rewards = rewards + np.where(step.terminated & ~step.succeeded, 0, detours[step.worlds] - left)
                detours[step.worlds] = left
            if problem.own_actions:
                actions = problem.own_actions(step.observations, actions)
            if self.chooser.pushes:
                result.adversary_return[step.worlds] -= rewards
                self._store(ADVERSARY, step, step.rival_actions, -rewards, step.terminated)
            result.success[step.worlds] = step.succeeded
            result.protagonist_return[step.worlds] += rewards
            self._store(PROTAGONIST, step, actions, rewards, step.terminated)

    def _step(self, request: EpisodeRequest) -> Experience:
        """Have the worlds make a move, with the agents' newest weights."""
        if not request.at_random:
            at_random, version = self._publish(ADVERSARY if request.role == ADVERSARY else PROTAGONIST)
            request = request._replace(at_random=at_random, weights_version=version)
        if request.role == RIVALS:
            at_random, version = self._publish(ADVERSARY)
            request = request._replace(rival_at_random=at_random, rival_version=version)
        self._worlds.request(request)
        if self._settings.lag:
            for agent in self.agents:
                agent.learn()  # from the step before, while the worlds make this one
        return self._worlds.collect()

    def _publish(self, role: int) -> tuple[bool, int]:
        """Give a role's actor any new weights. Return whether it acts at random, and the weights' version."""
        if role >= len(self.agents) or self.agents[role].acts_at_random:  # an adversary need not be an agent
            return True, 0
        agent = self.agents[role]
        if self._sent.get(role) != agent.version:
            self._worlds.set_weights(role, agent.version, agent.weights)
            self._sent[role] = agent.version
        return False, agent.version

    def _store(
        self, role: int, step: Experience, actions: np.ndarray, rewards: np.ndarray, terminal: np.ndarray
    ) -> None:
        agent = self.agents[role]
        agent.store(
            step.observations, actions, step.next_observations, rewards, terminal, step.worlds, role == self.phase
        )
        if not self._settings.lag:
            agent.learn()

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        return {
            **{agent.name: agent.state() for agent in self.agents},
            "archive": self._archive.state() if self._archive else None,
            "cases": self._cases.state() if self._cases else None,
            "rng": self._rng.bit_generator.state,
            "counts": [self.rounds, self.steps, self.episodes],
        }

    def inherit(self, state: Stored, transitions: bool) -> None:
        """Begin with what the agents of another run's `state` had learned."""
        for agent in self.agents:
            if agent.name in state:
                agent.inherit(state[agent.name], transitions)

    def restore(self, state: Stored) -> None:
        """Go on from a `state`."""
        for agent in self.agents:
            agent.restore(state[agent.name])
        if self._archive:
            self._archive.restore(state["archive"])
        if self._cases:
            self._cases.restore(state["cases"])
        self._rng.bit_generator.state = state["rng"]
        self.rounds, self.steps, self.episodes = state["counts"]
