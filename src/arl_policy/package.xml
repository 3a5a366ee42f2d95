<?xml version="1.0"?>
<package format="3">
  <name>arl_policy</name>
  <version>0.1.0</version>
  <description>Adversarial reinforcement learning: the learner, the schedule, the policy and trainer nodes, and arl.</description>
  <maintainer email="maintainers@users.noreply.arlfor.example">The project's maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>arl_common</exec_depend>
  <exec_depend>rade_sim</exec_depend>

  <!-- safetensors, dask, dask-jobqueue, mcap, rosbags, zstandard and viser come from pyproject.toml, which also has all versions. -->
  <exec_depend>g++-static</exec_depend>  <!-- rosdep's name for g++ -->
  <exec_depend>python3-cryptography</exec_depend>
  <exec_depend>python3-dev</exec_depend>
  <exec_depend>python3-filelock</exec_depend>
  <exec_depend>python3-gymnasium-pip</exec_depend>
  <exec_depend>python3-jinja2</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-pydantic</exec_depend>
  <exec_depend>python3-pytorch-pip</exec_depend>
  <exec_depend>python3-rich</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-tensorboardX-pip</exec_depend>

  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-stable-baselines3-pip</test_depend>
  <test_depend>python3-tensorboard-pip</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
