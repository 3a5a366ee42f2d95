/**/controller_manager:
  ros__parameters:
    update_rate: 100
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    joint_trajectory_controller:
      type: joint_trajectory_controller/JointTrajectoryController

/**/joint_trajectory_controller:
  ros__parameters:
    joints: [A1, A2, A3, A4, A5, A6, A7]
    command_interfaces: [position]
    state_interfaces: [position]
    interpolate_from_desired_state: true
