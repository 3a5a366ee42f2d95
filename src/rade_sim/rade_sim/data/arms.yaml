# The KUKA LBR iiwa arms, after the robot descriptions of lbr_fri_ros2_stack. The kinematic
# simulator, the robot description and the trajectories all read this file.
# lengths: base to shoulder, upper arm, forearm (m).
# radii: capsules that enclose the base column, upper arm, forearm and wrist (m).
# speeds_deg: degrees a second. torques: Nm; the iiwa 7's are from third-party models.
# acceleration: rad/s^2. KUKA publishes none; this is half of what that stack gives MoveIt.
# masses: links 0 to 7 (kg).
iiwa7:
  lengths: [0.34, 0.40, 0.40]
  radii: [0.130, 0.115, 0.115, 0.092]
  limits_deg: [170, 120, 170, 120, 170, 120, 175]
  speeds_deg: [98, 98, 100, 130, 140, 180, 180]
  acceleration: 5.0
  torques: [176, 176, 110, 110, 110, 40, 40]
  masses: [4.856, 3.394, 4.032, 3.394, 4.032, 1.529, 2.404, 0.259]
iiwa14:
  lengths: [0.36, 0.42, 0.40]
  radii: [0.150, 0.132, 0.115, 0.092]
  limits_deg: [170, 120, 170, 120, 170, 120, 175]
  speeds_deg: [85, 85, 100, 75, 130, 135, 135]
  acceleration: 5.0
  torques: [320, 320, 176, 176, 110, 40, 40]
  masses: [7.050, 5.290, 5.689, 3.461, 4.123, 1.564, 2.458, 0.265]
