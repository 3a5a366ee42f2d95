<?xml version="1.0"?>
<package format="3">
  <name>arl_common</name>
  <version>0.1.0</version>
  <description>Plumbing that knows no robot: errors, files, caches, processes, settings and the base of a node.</description>
  <maintainer email="maintainers@users.noreply.arlfor.example">The project's maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>arl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>std_msgs</exec_depend>

  <!-- numba comes from pyproject.toml, which also has all versions. -->
  <exec_depend>python3-filelock</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-platformdirs</exec_depend>
  <exec_depend>python3-pydantic</exec_depend>
  <exec_depend>python3-rich</exec_depend>
  <exec_depend>python3-ruamel.yaml</exec_depend>
  <exec_depend>python3-tabulate</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
