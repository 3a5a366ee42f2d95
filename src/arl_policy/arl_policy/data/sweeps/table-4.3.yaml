# The thesis prints the test figures of table 4.1 again here, probably by mistake, so they are left out.
title: "Table 4.3: SAC against ASAC with H_A = 1"
seeds: 10
variants:
  "SAC": {preset: thesis-sac}
  "ASAC10, H_A 1": {preset: thesis-asac, k: 10, adversary_horizon: 1}
  "ASAC100, H_A 1": {preset: thesis-asac, k: 100, adversary_horizon: 1}
  "ASAC1000, H_A 1": {preset: thesis-asac, k: 1000, adversary_horizon: 1}
published:
  "SAC": {training: [90.5, 4.8], test: [17.0, 6.6]}
  "ASAC10, H_A 1": {training: [88.1, 5.0]}
  "ASAC100, H_A 1": {training: [94.9, 0.8]}
  "ASAC1000, H_A 1": {training: [83.1, 5.6]}
