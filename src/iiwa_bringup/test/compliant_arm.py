"""An iiwa 14 in joint impedance control beside a springy fixed object, for the stand-in and the simulated cabinet.

MuJoCo gives the dynamics, the overlaps and the torques of a force, so nothing here is shared with the product's
estimate of a touch. The controller is our reading of KUKA's: a spring and a damper on each joint, with gravity
compensated. It has not been compared with a real arm.
"""

import runpy
from pathlib import Path

import mujoco
import numpy as np

MujocoWorld = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "mujoco_world.py"))["MujocoWorld"]
PERIOD, SUBSTEPS = 0.01, 5
NEAR = 0.004  # metres within which a contact may begin before the period is over
# Links 1 to 7, the last with a gripper: kg, and the height of the centre of mass in the link's frame (m).
MASSES = [5.3, 5.7, 3.5, 4.1, 1.6, 2.5, 1.0]
CENTRES = [-0.08, 0.08, -0.1, 0.08, -0.1, 0.0, 0.04]
ROTORS = [1.0, 1.0, 0.5, 0.5, 0.15, 0.1, 0.05]  # kg m², as the torque loop leaves them
DRY_FRICTION = [0.3, 0.3, 0.2, 0.2, 0.1, 0.05, 0.05]  # Nm that it leaves; the torque sensors do not see this
DAMPING_RATIO = 0.7
CONTACT_FRICTION, STICKING_SPEED = 0.3, 0.005  # a coefficient; m/s
UNDECLARED_WEIGHT = 1.0  # N at the flange that the load data lack, so the arm sags and the bias varies with the pose


class _Dynamics(MujocoWorld):
    def __init__(self, scene, joints, stiffness):
        super().__init__(scene)
        model, data = self.model, self.data = self._model, self._data
        links = model.jnt_bodyid
        model.body_mass[links], model.body_ipos[links, 2] = MASSES, CENTRES
        model.body_inertia[links] = np.multiply(MASSES, 0.005)[:, None]
        model.body_sameframe[links] = 0
        model.dof_armature[:], model.dof_frictionloss[:], model.jnt_stiffness[:] = ROTORS, DRY_FRICTION, stiffness
        model.opt.timestep, model.opt.gravity = PERIOD / SUBSTEPS, 0
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        mujoco.mj_setConst(model, data)
        data.qpos = joints
        mujoco.mj_forward(model, data)
        inertias, column = [], np.empty(7)
        for joint in range(7):
            mujoco.mj_mulM(model, data, column, np.eye(7)[joint])
            inertias.append(column[joint])
        model.dof_damping[:] = 2 * DAMPING_RATIO * np.sqrt(stiffness * np.array(inertias))


class _Contacts(MujocoWorld):
    def __init__(self, scene):
        super().__init__(scene, NEAR / 2)  # MuJoCo adds the margins of two bodies, or takes the larger
        self.flange = self._model.jnt_bodyid[6]
        gripper_parts = sum(len(shape.wire.points) - 1 if shape.wire else 1 for shape in scene.robot.gripper)
        self.first_held = self._model.body_geomadr[self.flange] + gripper_parts
        self.jacobian = np.empty((3, 7))

    def jacobian_at(self, point, body):
        mujoco.mj_jac(self._model, self._data, self.jacobian, None, point, body)
        return self.jacobian

    def load(self, joints, velocities, stiffness):
        """Return the external torques, the contacts' total force, and whether any is not of held and fixed object."""
        model, data = self._model, self._data
        self.near = self.touches(joints)
        mujoco.mj_comPos(model, data)
        torques = -UNDECLARED_WEIGHT * self.jacobian_at(data.xpos[self.flange], self.flange)[2]
        total, foreign = np.zeros(3), False
        depths = np.maximum(0, -data.contact.dist)
        for index in np.flatnonzero(depths):
            contact = data.contact[index]
            # A wire's segments overlap, so they share the force of the deepest one.
            pressure = stiffness * depths.max() * depths[index] / depths.sum()
            bodies = model.geom_bodyid[contact.geom]
            mover = 0 if model.body_dofnum[bodies[0]] else 1
            normal = contact.frame[:3] * (1 if mover else -1)
            jacobian = self.jacobian_at(contact.pos, bodies[mover])
            sliding = jacobian @ velocities
            sliding -= normal * (normal @ sliding)
            force = pressure * (normal - CONTACT_FRICTION * sliding / max(np.linalg.norm(sliding), STICKING_SPEED))
            torques += jacobian.T @ force
            total += force
            is_held = bodies[mover] == self.flange and contact.geom[mover] >= self.first_held
            foreign |= not (is_held and model.body_mocapid[bodies[1 - mover]] >= 0)
        return torques, float(np.linalg.norm(total)), foreign


class CompliantArm:
    """The fixed object is truly at `offset` (6,) from the scene's. Stiffnesses are in Nm/rad and in N/m."""

    def __init__(self, scene, joints, offset, stiffness=200.0, contact_stiffness=5000.0):
        self.dynamics, self.contacts = _Dynamics(scene, joints, stiffness), _Contacts(scene)
        self.contact_stiffness = contact_stiffness
        self.contacts.displace(offset)
        self.torques = np.zeros(7)  # the true external ones, Nm
        self.push = np.zeros(7)  # Nm that a test adds to them
        self.force = 0.0  # the greatest in the last period, N
        self.touched_otherwise = False  # whether anything but the held and the fixed object have ever met
        for _ in range(200):  # it has long been holding this pose
            self.follow(joints)

    @property
    def joints(self):
        return self.dynamics.data.qpos.copy()

    def follow(self, command):
        """Let a period pass with the springs at rest at `command`."""
        model, data = self.dynamics.model, self.dynamics.data
        model.qpos_spring[:] = command
        self.force, left = 0.0, SUBSTEPS
        while left:
            torques, force, foreign = self.contacts.load(data.qpos, data.qvel, self.contact_stiffness)
            self.torques = data.qfrc_applied = torques + self.push
            self.force = max(self.force, force)
            self.touched_otherwise |= foreign
            steps = 1 if self.contacts.near else left
            mujoco.mj_step(model, data, steps)
            left -= steps
