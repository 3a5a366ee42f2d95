"""Algorithms 1 and 2 of the thesis: who acts, stores and learns when."""

import contextlib
import itertools
import math
from typing import NamedTuple

import numpy as np

from arl_policy.learning.agent import Agent, Learner
from arl_policy.learning.archive import Archive
from arl_policy.learning.choosers import CHOOSERS, Chooser
from arl_policy.learning.plugins import find
from arl_policy.learning.priorities import rule_named
from arl_policy.learning.settings import LEARNERS, LearningSettings
from arl_policy.learning.state import Stored
from arl_policy.learning.worlds import Problem, Worlds
from rade_sim.messages import (
    ADVERSARY,
    BLOCKED,
    PROTAGONIST,
    RIVALS,
    ROLES,
    RUNNING,
    SCOUT,
    Aborted,
    EpisodeRequest,
    Transitions,
    is_terminal,
)
from rade_sim.seeding import generator

UNLED_STEPS = 60_000  # moves in which the protagonist is left to find a way out by itself
SEARCHES = 3  # walks in a row by which it is led from then on, in a round in which it is stuck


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
    return find("learner", f"{__package__}.learners.{name}:{name.title()}" if name in LEARNERS else name, Learner)


def learner_of(problem: Problem, settings: LearningSettings) -> Learner:
    """Return the settings' learner, in the problem's shape."""
    inputs = problem.observation_space.shape[0] + settings.shared_critic
    return _learner_kind(settings.learner)(inputs, problem.action_space.shape[0], settings.hidden)


def check_plugins(settings: LearningSettings) -> None:
    """Raise an `InputError` unless the user's own learner, chooser and priority rule can be found."""
    chooser_of(settings), _learner_kind(settings.learner), rule_named(settings.replay)


class Schedule:
    """Alternating phases of K_A and K_P episodes, each rounded up to whole batches of worlds.

    In every episode the adversary moves, then the protagonist goes on from there, and both are given their
    transitions. Only the agent whose phase it is learns: off-policy after each of its steps, on-policy between rounds.
    """

    def __init__(self, problem: Problem, settings: LearningSettings, worlds: Worlds) -> None:
        self._settings, self._worlds, self._rng = settings, worlds, generator(settings.seed, "starts")
        kind, learner = chooser_of(settings), learner_of(problem, settings)
        self.agents: list[Agent] = [learner.agent(ROLES[PROTAGONIST], settings)]
        if kind.learns or kind.pushes:
            own = settings.model_copy(
                update={"target_entropy": settings.adversary_entropy, "rollout": settings.adversary_rollout}
            )
            self.agents.append(learner.agent(ROLES[ADVERSARY], own, self.agents[0] if settings.shared_critic else None))
        self._archive = Archive(problem.starts) if settings.archive and kind.moves else None
        self.chooser = kind(problem, self.agents[PROTAGONIST], self._archive)
        self._adversary_rounds = math.ceil(settings.adversary_episodes / settings.worlds)
        self._cycle = self._adversary_rounds + math.ceil(settings.k / settings.worlds)
        self._longest = (1 - settings.gamma**settings.adversary_horizon) / (1 - settings.gamma)
        self.hand_overs = problem.starts[:0]  # where the protagonist began in the last round
        self._sent = [0, 0]
        self.rounds = self.steps = self.episodes = 0

    @property
    def phase(self) -> int:
        """The role that learns in the next round."""
        return ADVERSARY if self.rounds % self._cycle < self._adversary_rounds else PROTAGONIST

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
            if self._archive:
                self._scout(self._archive)
            starts = self.chooser.origins(count, self._rng)
            in_place = self.chooser.moves and self._adversary_turn(starts, result)
            self.hand_overs = starts
            self._protagonist_turn(starts[:0] if in_place else starts, result)
            if self._archive:
                self._archive.add(starts[result.success == 0], failed=True)
                if self.steps > UNLED_STEPS:
                    self._lead_out(self._archive, starts, result.success)
            self.episodes += count * (self.phase == PROTAGONIST)
        for agent in self.agents:
            agent.learn(round_over=True)
        self.rounds += 1
        return result

    def _scout(self, archive: Archive) -> None:
        """Grow the archive by random walks that end no easier than a training start.

        Were it grown by a learned adversary, that policy's bias would add up over the generations.
        """
        step, going = self._walk(archive.for_scouts(self._settings.worlds, self._rng))
        archive.add(
            step.states[going & (self.chooser.prospects(step.states, step.next_observations) < 1)], failed=False
        )

    def _lead_out(self, archive: Archive, starts: np.ndarray, success: np.ndarray) -> None:
        """Where the protagonist is stuck, grow the archive by walks from the states that lead out."""
        for _ in range(SEARCHES):
            if not len(leads := archive.leads(starts, success > 0, self.chooser.problem.shaping_left)):
                return
            step, going = self._walk(self._rng.choice(leads, self._settings.worlds))
            archive.add(step.states[going], failed=True)

    def _walk(self, starts: np.ndarray) -> tuple[Transitions, np.ndarray]:
        """Return the last step of random walks of clear moves, and which of them may begin an episode."""
        for move in range(1, self._settings.scout_moves + 1):
            step = self._step(SCOUT, move, starts if move == 1 else starts[:0])
        return step, np.isin(step.outcomes, (RUNNING, BLOCKED))

    def _adversary_turn(self, states: np.ndarray, result: Round) -> bool:
        """Let the adversary move on from `states`, and leave in them the last clear ones.

        Return whether the worlds are there. They are not after a contact that the monitor did not foresee.
        """
        horizon, in_place = self._settings.adversary_horizon, True
        for move in range(1, horizon + 1):
            step = self._step(ADVERSARY, move, states if move == 1 else states[:0])
            refused = step.outcomes != RUNNING
            in_place &= set(step.outcomes.tolist()) <= {RUNNING, BLOCKED}
            states[step.worlds[~refused]] = step.states[~refused]
            result.adversary_moves[step.worlds] += ~refused
            if self.chooser.learns:
                earned = self.chooser.reward(step.states, step.next_observations)
                # A refusal pays less than going on could; without a bound on that, less than staying about here would.
                least = bound if math.isfinite(bound := self.chooser.least_reward()) else np.minimum(earned, 0)
                rewards = np.where(refused, least * self._longest - 1, earned)
                result.adversary_return[step.worlds] += rewards
                self._store(ADVERSARY, step, rewards, refused | (move == horizon))
            if RUNNING not in step.outcomes.tolist():
                break
        return in_place

    def _protagonist_turn(self, starts: np.ndarray, result: Round) -> None:
        """Let the protagonist move until every episode has ended."""
        for move in itertools.count(1):
            step = self._step(RIVALS if self.chooser.pushes else PROTAGONIST, move, starts if move == 1 else starts[:0])
            self.steps += (count := len(step.worlds))
            if self.chooser.pushes:
                result.adversary_return[step.worlds] -= step.rewards
                self._store(
                    ADVERSARY, step._replace(actions=step.actions[count:]), -step.rewards, is_terminal(step.outcomes)
                )
                step = step._replace(actions=step.actions[:count])
            result.success[step.worlds] = self.chooser.problem.succeeded(step)
            result.protagonist_return[step.worlds] += step.rewards
            self._store(PROTAGONIST, step, step.rewards, is_terminal(step.outcomes))
            if RUNNING not in step.outcomes.tolist():
                break

    def _step(self, role: int, move: int, starts: np.ndarray) -> Transitions:
        version, rival = (
            (self._publish(PROTAGONIST), self._publish(ADVERSARY)) if role == RIVALS else (self._publish(role), 0)
        )
        self._worlds.request(EpisodeRequest(self.rounds, role, move, version, starts, rival))
        if self._settings.lag:
            for agent in self.agents:
                agent.learn()  # from the step before, while the worlds make this one
        return self._worlds.collect()

    def _publish(self, role: int) -> int:
        """Give a role's actor the agent's weights, if they are new, and return their version."""
        version = self.agents[role].version if role < len(self.agents) else 0
        if version and version != self._sent[role]:
            self._worlds.set_weights(role, version, self.agents[role].weights)
            self._sent[role] = version
        return version

    def _store(self, role: int, step: Transitions, rewards: np.ndarray, terminal: np.ndarray) -> None:
        agent = self.agents[role]
        agent.store(
            step.observations, step.actions, step.next_observations, rewards, terminal, step.worlds, role == self.phase
        )
        if not self._settings.lag:
            agent.learn()

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        return {
            **{agent.name: agent.state() for agent in self.agents},
            "archive": self._archive.state() if self._archive else None,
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
        self._rng.bit_generator.state = state["rng"]
        self.rounds, self.steps, self.episodes = state["counts"]
