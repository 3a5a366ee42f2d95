# What a choice changes in the defaults, after what the back end does. Later groups override earlier ones.
env:
  any:
    steps: 100000
    decay_steps: none
    worlds: 4
    lag: 0
    adversary: value
    adversary_horizon: 10
    adversary_step: 1
    adversary_entropy: -0.5
    k: 16
    k_adversary: 4
    hidden: 64x64
    batch: 64
    updates_per_step: 1
    warmup: 1000
    gamma: 0.98
    learning_rate: 1e-3
    tau: 0.005
    temperature: 0.2

learner:
  ppo: &on_policy
    noise: 1
    lag: 0
    learning_rate: 1e-3
  trpo: *on_policy
  npg: *on_policy

observation:
  relative: &by_joints {actions: joints, step: 0.07}
  joints: *by_joints

actions:
  joints: {step: 0.07}

adversary:
  rarl: {archive: false}
