# All variants keep the same phases, so each protagonist gets as many steps and updates.
title: The preset archive, and what may be changed in it
seeds: 5
settings: {preset: archive, k_adversary: 256}
variants:
  fixed starts: {adversary: none}
  random adversary: {adversary: random}
  value adversary: {adversary: value}
  frontier adversary: {adversary: frontier}
  ABER_W: {replay: aber_w}
  shared critic: {shared_critic: true}
  RARL: {adversary: rarl, adversary_step: 0.02}
  TD3: {learner: td3}
