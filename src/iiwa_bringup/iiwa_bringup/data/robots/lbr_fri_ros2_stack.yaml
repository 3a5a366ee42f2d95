# The driver lbr_fri_ros2_stack. Topics are relative to the namespace. In a launch argument, {KEY} is that key's value.
model: iiwa14
namespace: /lbr
joints: [lbr_A1, lbr_A2, lbr_A3, lbr_A4, lbr_A5, lbr_A6, lbr_A7]
controller: joint_trajectory_controller
launch:
  package: lbr_bringup
  file: hardware.launch.py
  arguments: {model: "{model}", ctrl: "{controller}"}
session: {topic: state, type: lbr_fri_idl/msg/LBRState, field: session_state}
torque: {topic: state, type: lbr_fri_idl/msg/LBRState, field: external_torque}
gripper: {port: /dev/ttyUSB0}
