# The rows of the thesis's tables on which its claims rest, and a random adversary beside its learned one.
title: The thesis's claims
seeds: 10
variants:
  "SAC": {preset: thesis-sac}
  "Random adversary, H_A 20": {preset: thesis-asac, adversary: random}
  "ASAC10, H_A 1": {preset: thesis-asac, k: 10, adversary_horizon: 1}
  "ASAC10, H_A 5": {preset: thesis-asac, k: 10, adversary_horizon: 5}
  "ASAC10, H_A 20": {preset: thesis-asac, k: 10, adversary_horizon: 20}
  "ASAC100, H_A 20": {preset: thesis-asac, k: 100, adversary_horizon: 20}
  "ASAC1000, H_A 20": {preset: thesis-asac, k: 1000, adversary_horizon: 20}
  "SAC, sparse": {preset: thesis-sac, reward: sparse}
  "ABER_W, sparse": {preset: thesis-sac, reward: sparse, replay: aber_w}
  "ABER_MAX, sparse": {preset: thesis-sac, reward: sparse, replay: aber_max}
published:
  "SAC": {training: [90.5, 4.8], test: [17.0, 6.6]}
  "ASAC10, H_A 1": {training: [88.1, 5.0]}
  "ASAC10, H_A 5": {training: [80.0, 6.0], test: [22.6, 7.0]}
  "ASAC10, H_A 20": {training: [86.4, 8.7], test: [39.7, 5.3]}
  "ASAC100, H_A 20": {training: [84.2, 7.3], test: [32.1, 4.8]}
  "ASAC1000, H_A 20": {training: [76.0, 10.7], test: [35.0, 6.4]}
  "SAC, sparse": {training: [78.8, 10.6]}
  "ABER_W, sparse": {training: [96.4, 1.6]}
  "ABER_MAX, sparse": {training: [32.6, 10.1]}
