# The driver kuka_drivers, 2.0 or later, which has only the iiwa 14. Topics are relative to the namespace.
# Its launch file also needs the arguments controller_ip and client_ip, which are your lab's.
model: iiwa14
namespace: /
joints: [joint_1, joint_2, joint_3, joint_4, joint_5, joint_6, joint_7]
controller: joint_trajectory_controller
launch:
  package: kuka_sunrise_fri_driver
  file: startup.launch.py
  arguments: {robot_model: lbr_iiwa14_r820, controller_ip: null, client_ip: null}
session:  # the first whose type is installed; the array came after 2.0.0. It is published in every eleventh cycle.
  - topic: fri_state_broadcaster/fri_state
    type: kuka_driver_interfaces/msg/FRIStateArray
    field: states.0.session_state
    period: 0.11
  - topic: fri_state_broadcaster/fri_state
    type: kuka_driver_interfaces/msg/FRIState
    field: session_state
    period: 0.11
torque: {topic: external_torque_broadcaster/joint_states, type: sensor_msgs/msg/JointState, field: effort}
gripper: {port: /dev/ttyUSB0}
touch: {stiffness: 100, torque_filter: 0, driver_delay: 0.03, arm_delay: 0.3}  # its joint_stiffness; it filters nothing
