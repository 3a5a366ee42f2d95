# ASAC10 with H_A = 20, the thesis's best setting.
preset: thesis-sac
adversary: value
adversary_horizon: 20
k: 10
k_adversary: none
