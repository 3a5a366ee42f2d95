# The KUKA LBR iiwa arms, after the robot descriptions of lbr_fri_ros2_stack.
# lengths: base to shoulder, upper arm, forearm (m).
# radii: capsules that enclose the base column, upper arm, forearm and wrist (m).
iiwa7:
  lengths: [0.34, 0.40, 0.40]
  radii: [0.130, 0.115, 0.115, 0.092]
  limits_deg: [170, 120, 170, 120, 170, 120, 175]
iiwa14:
  lengths: [0.36, 0.42, 0.40]
  radii: [0.150, 0.132, 0.115, 0.092]
  limits_deg: [170, 120, 170, 120, 170, 120, 175]
