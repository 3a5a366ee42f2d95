<?xml version="1.0"?>
<!-- The robot description with ros2_control. Arguments: `description` (rade_sim's xacro file) and its `scene`,
     `hardware` (mock or gazebo_control), and for Gazebo `controllers` (a parameter file) and `namespace`.
     The arm begins at `home`, seven angles with spaces between them. -->
<robot name="iiwa" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="$(arg description)"/>
  <xacro:property name="in_gazebo" value="${xacro.arg('hardware') == 'gazebo_control'}"/>

  <xacro:macro name="controlled" params="n">
    <joint name="A${n}">
      <command_interface name="position"/>
      <state_interface name="position"><param name="initial_value">${xacro.arg('home').split()[n - 1]}</param></state_interface>
      <state_interface name="velocity"/>
    </joint>
    <xacro:if value="${n != 7}"><xacro:controlled n="${n + 1}"/></xacro:if>
  </xacro:macro>

  <ros2_control name="iiwa" type="system">
    <hardware>
      <plugin>${'gz_ros2_control/GazeboSimSystem' if in_gazebo else 'mock_components/GenericSystem'}</plugin>
    </hardware>
    <xacro:controlled n="1"/>
  </ros2_control>

  <xacro:if value="${in_gazebo}">
    <gazebo>
      <plugin filename="gz_ros2_control-system" name="gz_ros2_control::GazeboSimROS2ControlPlugin">
        <parameters>$(arg controllers)</parameters>
        <ros><namespace>$(arg namespace)</namespace><remapping>/clock:=clock</remapping></ros>
        <!-- A lag of 20 ms; the default's is 100 ms. -->
        <position_proportional_gain>0.5</position_proportional_gain>
      </plugin>
    </gazebo>
  </xacro:if>
</robot>
