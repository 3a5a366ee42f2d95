"""Gazebo Harmonic in this process, stepped in lock-step with the monitor's moves."""

import contextlib
import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from gz import math7, sim8
from scipy.spatial.transform import Rotation

from rade_sim.backends.base import Simulator
from rade_sim.backends.gazebo.contacts import ContactListener
from rade_sim.backends.gazebo.sdf import FIXED_MODEL, ROBOT, STEP_SECONDS, robot_sdf, world_sdf
from rade_sim.collision.contact import held_travel
from rade_sim.collision.geometry import CLEAR, NOMINAL, Geometry
from rade_sim.robot.model import JOINT_NAMES
from rade_sim.robot.trajectory import Trajectory
from rade_sim.scene.description import robot_description
from rade_sim.scene.parts import FIXED_OBJECT, HELD_OBJECT
from rade_sim.scene.schema import Scene
from rade_sim.task.messages import MoveResults
from rade_sim.task.pose_error import displacements
from rade_sim.task.state import WorldState

CHUNK_STEPS = 25  # between looks at the contacts
SETTLING_STEPS = 3
ARRIVED = 0.001  # radians
PROBE_SPEED = 0.05  # metres a second, of the held object's fastest point
PROBE_CHUNK_STEPS = 3  # between looks at the contacts, in a probe


class GazeboSimulator(Simulator):
    """One world with gravity, in which Gazebo's contacts decide collisions.

    Each joint is a velocity servo within its torque limit, and is told to be on the trajectory by the next step.
    """

    steps_per_cycle = 3
    control_period = steps_per_cycle * STEP_SECONDS

    def __init__(self, scene: Scene, worlds: int = 1, speed: float = 1.0, shown: bool = False) -> None:
        name = f"arl_{secrets.token_hex(4)}"
        os.environ["GZ_IP"] = "127.0.0.1"
        os.environ.setdefault("GZ_PARTITION", name)
        self._scene, self._speed = scene, speed
        self._geometry = Geometry(scene)
        self.joints = np.array(scene.starts["train"][:1])
        self.steps = 0  # of the physics, so far
        self._displacement = NOMINAL
        self._resetting = False
        self._goals: Iterator[list[float]] = iter(())
        self._entities: list[Any] = []
        self._failure: BaseException | None = None

        robot = robot_sdf(scene, robot_description(scene), f"/{name}/contacts")
        with _signals_deferred(), tempfile.NamedTemporaryFile("w", suffix=".sdf", encoding="utf-8") as file:
            file.write(world_sdf(scene, name, robot, shown=shown, real_time=shown))
            file.flush()
            self._fixture = sim8.TestFixture(file.name)
            self._fixture.on_pre_update(self._before_step)
            self._fixture.finalize()
            self._server = self._fixture.server()
        self._contacts = ContactListener(f"/{name}/contacts", f"/world/{name}/clock")
        self._reset(self.joints[0])

    def reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Set the joints, and the fixed object's true pose."""
        if states.grasp_offset.any():
            raise ValueError("Gazebo cannot change the grasp, as the held object is part of the robot's model")
        self._displacement = displacements(states.true_offset, np.array(self._scene.fixed.centre))
        touched = self._reset(states.joints[0])
        return self._measure(states.joints, states.joints[0], touched)

    def move(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Make the one world's move. It ends early at a contact."""
        [target] = targets
        before = self.joints.copy()
        touched = self._follow(Trajectory(self._scene.robot.arm, before[0], target, self._speed))
        return self._measure(before, target, touched)

    def probe(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Make the one world's move slowly, and stop it at a contact. Gazebo tells the parts, but no torques."""
        [target] = targets
        before = self.joints.copy()
        touched = self._creep(target, through_touches=False)
        felt = self.joints.copy()
        if touched:
            self.track(np.tile(felt, (SETTLING_STEPS, 1)))
        return self._measure(before, target, touched)._replace(felt=felt)

    def retreat(self, worlds: np.ndarray, targets: np.ndarray) -> MoveResults:
        """Go back slowly. Only a contact of other parts than the two objects ends that early."""
        [target] = targets
        before = self.joints.copy()
        return self._measure(before, target, self._creep(target, through_touches=True))

    def _creep(self, target: np.ndarray, through_touches: bool) -> tuple[str, str] | None:
        """Go to `target` (7,) at an even speed. Return the parts that ended the move; others before the objects."""
        start = self.joints[0].copy()
        quickest = Trajectory(self._scene.robot.arm, start, target, self._speed).duration
        count = max(held_travel(self._geometry, start, target) / PROBE_SPEED, quickest) / STEP_SECONDS
        shares = np.minimum(np.arange(1, count + 1 + SETTLING_STEPS) / count, 1)
        goals = start + shares[:, None] * (target - start)
        for first in range(0, len(goals), PROBE_CHUNK_STEPS):
            touched = self._step(goals[first : first + PROBE_CHUNK_STEPS])
            if others := [parts for parts in touched if set(parts) != {HELD_OBJECT, FIXED_OBJECT}]:
                return others[0]
            if touched and not through_touches:
                return touched[0]
        return None

    def _measure(self, before: np.ndarray, target: np.ndarray, touched: tuple[str, str] | None) -> MoveResults:
        error = np.abs(self.joints[0] - target)
        if not touched and error.max() > ARRIVED:
            raise OSError(f"Gazebo's {JOINT_NAMES[error.argmax()]} ended {error.max():.4f} rad from its target")
        contact = self._geometry.pair_named(*touched) if touched else CLEAR
        clearances = self._geometry.swept_check(before, self.joints, self._displacement).clearances
        return MoveResults(self.joints.copy(), np.array([contact]), clearances)

    def _reset(self, joints: np.ndarray) -> tuple[str, str] | None:
        self._resetting = True
        self.track(np.tile(joints, (SETTLING_STEPS, 1)))  # what touches in these steps belongs to the episode before
        self._resetting = False
        return self.track(np.tile(joints, (SETTLING_STEPS, 1)))

    def _follow(self, trajectory: Trajectory) -> tuple[str, str] | None:
        steps = np.arange(1, trajectory.duration / STEP_SECONDS + 1 + SETTLING_STEPS)
        goals, _ = trajectory.sample(steps * STEP_SECONDS)
        for first in range(0, len(goals), CHUNK_STEPS):
            if touched := self.track(goals[first : first + CHUNK_STEPS]):
                return touched
        return None

    def track(self, goals: np.ndarray) -> tuple[str, str] | None:
        """Make one physics step towards each of the joints `goals` (n, 7), and return the parts that touched first."""
        return next(iter(self._step(goals)), None)

    def _step(self, goals: np.ndarray) -> list[tuple[str, str]]:
        self._goals = iter(goals.tolist())
        due = self.steps + len(goals)
        with _signals_deferred():
            self._server.run(True, len(goals), False)
        if self._failure:
            raise self._failure
        if self.steps != due:
            raise OSError(f"Gazebo made {self.steps} steps where {due} were due")
        return self._contacts.take(self.steps)

    def _before_step(self, info: Any, ecm: Any) -> None:
        try:
            self.steps += 1
            self._command(ecm, next(self._goals))
        except Exception as error:  # one that reached Gazebo would abort the process
            self._failure = error

    def _command(self, ecm: Any, goal: list[float]) -> None:
        if not self._entities:
            world = sim8.World(sim8.world_entity(ecm))
            robot = sim8.Model(world.model_by_name(ecm, ROBOT))
            self._fixed = sim8.Model(world.model_by_name(ecm, FIXED_MODEL))
            self._entities = [sim8.Joint(robot.joint_by_name(ecm, name)) for name in JOINT_NAMES]
            for joint in self._entities:
                joint.enable_position_check(ecm, True)
        if self._resetting:
            [frame] = self._displacement
            self._fixed.set_world_pose_cmd(
                ecm, math7.Pose3d(*frame[:, 3], *Rotation.from_matrix(frame[:, :3]).as_euler("xyz"))
            )
            for joint, angle in zip(self._entities, goal, strict=True):
                joint.reset_position(ecm, [angle])
                joint.reset_velocity(ecm, [0.0])
                joint.set_velocity(ecm, [0.0])
            return
        measured = [joint.position(ecm)[0] for joint in self._entities]
        for joint, angle, present in zip(self._entities, goal, measured, strict=True):
            joint.set_velocity(ecm, [(angle - present) / STEP_SECONDS])
        self.joints[0] = measured

    def close(self) -> None:
        """Stop the server."""
        self._contacts.close()
        del self._server, self._fixture


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    """Handle signals afterwards, and with our handlers. Gazebo installs its own, and aborts if ours raise in it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handlers = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for received in caught:
            signal.raise_signal(received)
