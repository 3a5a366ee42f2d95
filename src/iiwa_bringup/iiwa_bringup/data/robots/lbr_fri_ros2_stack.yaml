# The driver lbr_fri_ros2_stack, 2.4 or later. Topics are relative to the namespace. Before 2.4, lbr_state was state.
model: iiwa14
namespace: /lbr
joints: [lbr_A1, lbr_A2, lbr_A3, lbr_A4, lbr_A5, lbr_A6, lbr_A7]
controller: joint_trajectory_controller
launch: null  # it must be restarted whenever an FRI session ends, so it runs in a terminal of its own
session: {topic: lbr_state, type: lbr_fri_idl/msg/LBRState, field: session_state}
torque: {topic: lbr_state, type: lbr_fri_idl/msg/LBRState, field: external_torque}
gripper: {port: /dev/ttyUSB0}
touch: {stiffness: 200, torque_filter: 0.1, driver_delay: 0.07, arm_delay: 0.2}  # LBRServer's; the filters of version 2.3
