# All variants keep the same phases, so each protagonist gets as many steps and updates.
title: Ways to choose starts, with the preset archive
seeds: 3
settings: {preset: archive, steps: 200000, decay_steps: 200000, k_adversary: 256}
variants:
  fixed starts: {adversary: none}
  random adversary: {adversary: random, archive: false}
  value adversary: {adversary: value, archive: false}
  random adversary, archive: {adversary: random}
  value adversary, archive: {adversary: value}
  frontier adversary, archive: {adversary: frontier}
