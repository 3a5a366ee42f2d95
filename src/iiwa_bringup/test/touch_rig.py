"""Trials by touch on the stand-in in joint impedance control, in one process and on simulated time.

As a script it runs all 24 trials of a policy's folder for each of some seeds, which choose where the ring truly is.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np

from arl_policy.runs.policy_file import POLICY_FILE, load_actor
from iiwa_bringup.arm.guards import Guards
from iiwa_bringup.arm.operator import NOT_READY, WAITING, Operator
from iiwa_bringup.arm.policy_planner import PolicyPlanner
from iiwa_bringup.arm.profile import Profile
from iiwa_bringup.arm.touch_backend import TouchArm
from iiwa_bringup.arm.touch_motion import TouchMotion
from iiwa_bringup.trials.plan import plan_trials
from iiwa_bringup.trials.runner import Trials, schedule
from rade_sim.planning.planners import OmplPlanner
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.turns import Turns

STAND_IN = runpy.run_path(str(Path(__file__).with_name("stand_in.py")))
SOURCE = {"topic": "any", "type": "std_msgs/msg/Any", "field": "any"}


def drawn_offset(seed, millimetres=20):
    """A ring that is off by up to so much on each axis, and by 0.4 degrees for each millimetre about each.

    An odd seed puts it at 95% of that on all six.
    """
    shares = np.random.default_rng(seed).uniform(-1, 1, 6)
    return (0.95 * np.sign(shares) if seed % 2 else shares) * millimetres * np.repeat([0.001, np.radians(0.4)], 3)


class TouchRig(STAND_IN["StandIn"]):
    """The cores of a deployment's nodes. `physics` is what the stand-in is like, and `stated` what its profile says."""

    def __init__(self, policy, folder, offset, physics=(), stated=(), kind=TouchArm, joints=None, **arguments):
        plan = plan_trials({"policy": str(policy), "touch": True, "doubt": 20} | arguments)
        self.scene, self.settings, self.folder = plan.scene, plan.settings, folder
        self.rules = rules = Rules(self.scene, self.settings)
        super().__init__(self.scene.robot.model, plan.home() if joints is None else joints)
        self.go_soft(self.scene, offset, **dict(physics))
        self.control_mode, self.questions, self.each_step = 2, [], lambda: None
        self.forces = []  # the true one in each period
        self.signalled, self.unready, self.last_refusal = False, 0, None
        profile = Profile(
            model="iiwa14", joints=STAND_IN["NAMES"], session=SOURCE, torque=SOURCE, limits={}, touch=dict(stated)
        )
        self.guards = Guards(profile, ending=lambda: self.signalled, clock=lambda: self.time)
        self.operator = Operator(attended=True)
        self.motion = TouchMotion(rules, self, self.guards, self.operator, self.settings.force_limit)
        self.actor = load_actor(Path(policy) / POLICY_FILE, rules)
        planner = PolicyPlanner(rules, self.actor, OmplPlanner(self.scene, 20))
        self.arm = kind(self.scene, self.motion, planner, rules.margins)
        self.monitor = Monitor(rules, self.arm, 1, self.arm.halt)
        self.turns = Turns(self.monitor, [self.actor], 0)
        self.trials = Trials(folder, rules, self.ask)

    def ask(self, request):
        if self.signalled:
            raise TimeoutError(self.last_refusal)
        return self.turns(request)

    def spin(self):
        self.step()
        self.each_step()
        self.forces.append(self.compliant.force)
        self.guards.receive_joints(self.time, STAND_IN["NAMES"], self.joints + 1e-7 * self.noises.standard_normal(7))
        self.guards.receive_torques(None, self.filtered)
        self.guards.receive_session(4)
        self.guards.receive_control_mode(self.control_mode)
        self.unready = self.unready + 1 if self.operator.state == NOT_READY else 0
        self.last_refusal = self.operator.detail if self.unready else self.last_refusal
        self.signalled |= self.unready > 1000  # the operator gives up
        if self.operator.state == WAITING:
            self.questions.append(self.operator.detail)
            self.operator.confirm()

    def run(self, count=None):
        """Yield each trial's episode, and the true force in each period of it and of the travel before it."""
        for label, start in schedule(self.scene, self.settings.starts, self.settings.trials)[:count]:
            first = len(self.forces)
            yield self.trials.run(label, start), np.array(self.forces[first:])


def contacts(forces):
    """Count the true contacts, however light. A gap of under half a second does not part two."""
    pressing = np.flatnonzero(forces > 0)
    return int((np.diff(pressing, prepend=-100) > 50).sum())


def felt(notes):
    """Count the touches that stopped a move in a trial, or in the travel before it."""
    return notes.get("travel_touches", 0) + len(notes.get("touches", ()))


def main(policy, *seeds):
    for seed in map(int, seeds):
        with tempfile.TemporaryDirectory() as folder:
            rig = TouchRig(policy, Path(folder), drawn_offset(seed))
            episodes, forces = zip(*rig.run(), strict=True)
        failures = [episode.notes.get("cause", episode.outcome) for episode in episodes if episode.outcome != "success"]
        print(f"seed {seed}: {24 - len(failures)} of 24 in {len(rig.forces) / 6000:.0f} minutes", *failures, sep="; ")
        print(f"  {len(rig.questions) - 1} stops; other parts touched: {rig.compliant.touched_otherwise}")
        print(f"  peak {max(rig.forces):.1f} N, and {max(map(max, forces[-8:])):.1f} N in the last 8 trials")
        print("  touches felt ", *(felt(episode.notes) for episode in episodes))
        print("  true contacts", *map(contacts, forces), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
