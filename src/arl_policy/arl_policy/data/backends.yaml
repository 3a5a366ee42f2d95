# What a back end changes in the defaults. These have one world, in which moves take time.
gazebo: &one_world
  worlds: 1
  steps: 5000
  decay_steps: none
  k: 20
  k_adversary: 5
  warmup: 200
  buffer: 100000
  archive: false
mock: &cannot_jump
  <<: *one_world
  steps: 500
  pose_error: 0
  save_seconds: 0  # Ctrl-C stops the arm at once, in the middle of an episode
gazebo_control: *cannot_jump
real:
  <<: *cannot_jump
  speed: 0.1
  shield: true
  adversary_step: 0.04
  adversary_margin: 5
