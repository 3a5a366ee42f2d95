"""The robot description, as MuJoCo's own URDF reader understands it."""

from xml.etree.ElementTree import fromstring

import mujoco
import numpy as np
import pytest

from rade_sim.backends.gazebo.sdf import world_sdf
from rade_sim.collision.geometry import Geometry
from rade_sim.scene.description import robot_description


@pytest.mark.parametrize(("model", "mass", "top_speed"), [("iiwa7", 23.9, 98), ("iiwa14", 29.9, 85)])
def test_the_description_has_the_arms_masses_limits_and_our_kinematics(scene, model, mass, top_speed):
    scene = scene.model_copy(update={"robot": scene.robot.model_copy(update={"model": model})})
    urdf = robot_description(scene)
    robot = mujoco.MjModel.from_xml_string(
        urdf.replace("</robot>", '<mujoco><compiler fusestatic="false"/></mujoco></robot>')
    )
    assert sum(robot.body(f"link_{k}").mass[0] for k in range(8)) == pytest.approx(mass, abs=0.01)
    np.testing.assert_allclose(np.degrees(robot.jnt_range[:, 1]), [170, 120, 170, 120, 170, 120, 175])
    assert f'velocity="{np.radians(top_speed)}"' in urdf

    data, configurations = mujoco.MjData(robot), np.random.default_rng(0).uniform(-2, 2, (20, 7))
    held = robot.body("held_object").id
    for joints, centre in zip(configurations, Geometry(scene).held_centres(configurations), strict=True):
        data.qpos = joints
        mujoco.mj_kinematics(robot, data)
        np.testing.assert_allclose(
            data.xpos[held] + data.xmat[held].reshape(3, 3) @ scene.held.centre, centre, atol=1e-9
        )

    # Each cylinder of the held object runs from one of the wire's points to the next.
    points, ends = np.array(scene.held.shapes[0].wire.points), []
    for geom in np.flatnonzero((robot.geom_bodyid == held) & (robot.geom_type == mujoco.mjtGeom.mjGEOM_CYLINDER)):
        half = np.empty(3)
        mujoco.mju_rotVecQuat(half, np.array([0, 0, robot.geom_size[geom, 1]]), robot.geom_quat[geom])
        ends.append([robot.geom_pos[geom] - half, robot.geom_pos[geom] + half])
    np.testing.assert_allclose(ends, np.stack([points[:-1], points[1:]], 1), atol=1e-9)


def test_the_contact_system_follows_the_one_that_spawns_the_robot(scene):
    """Else its sensors are silent. The test that provokes such a contact needs a full ROS 2."""
    world = fromstring(world_sdf(scene, "any", None, shown=True, real_time=True))
    systems = [plugin.get("name").rpartition("::")[2] for plugin in world.findall("world/plugin")]
    assert systems.index("UserCommands") < systems.index("Contact")
