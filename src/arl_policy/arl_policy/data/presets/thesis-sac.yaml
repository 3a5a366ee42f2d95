# Plain SAC as the thesis ran it. docs/method.md marks each value stated, inferred or chosen.
adversary: none
archive: false
k_adversary: 0
episodes: 10000
steps: none
worlds: 1
lag: 0

explore: false
observation: joints
actions: joints
step: 0.4
horizon: 5
reward: standard
gamma: 0.9
action_cost: 0.001
move_cost: 0
progress_reward: 0
clearance_cost: 0
placements: false
pose_error: 0
grasp_error: 0
adversary_step: 0.4
adversary_margin: 0

hidden: 64x64
batch: 64
updates_per_step: 5
warmup: 100
learning_rate: 3e-4
decay_steps: none
tau: 0.005
temperature: 1
target_entropy: -1
adversary_entropy: -1
buffer: 50000
