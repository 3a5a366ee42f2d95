<?xml version="1.0"?>
<package format="3">
  <name>rade_sim</name>
  <version>0.1.0</version>
  <description>The disentangling task: scenes, kinematics, swept collision, the monitor and the simulator.</description>
  <maintainer email="maintainers@users.noreply.arlfor.example">The project's maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>arl_common</exec_depend>
  <exec_depend>arl_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <exec_depend>xacro</exec_depend>

  <!-- Some of these must be newer than Ubuntu 24.04 has them: pyproject.toml gives the versions.
       It also has numba and OMPL's Python wheel, which rosdep cannot supply. -->
  <exec_depend>python3-gymnasium-pip</exec_depend>
  <exec_depend>python3-mapbox-earcut-pip</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-protobuf</exec_depend>
  <exec_depend>python3-pydantic</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-trimesh-pip</exec_depend>
  <exec_depend>python3-venv</exec_depend>

  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-mujoco-pip</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-stable-baselines3-pip</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
