# The thesis prints one baseline in tables 4.7 to 4.9. The one here is this setting's, from tables 4.1 to 4.3.
title: "Table 4.9: replay with ASAC10, H_A = 1"
seeds: 10
variants:
  "ASAC10, H_A 1": {preset: thesis-asac, k: 10, adversary_horizon: 1}
  "ASAC10, H_A 1, PER_W": {preset: thesis-asac, k: 10, adversary_horizon: 1, replay: per_w}
  "ASAC10, H_A 1, ABER_W": {preset: thesis-asac, k: 10, adversary_horizon: 1, replay: aber_w}
published:
  "ASAC10, H_A 1": {training: [88.1, 5.0]}
  "ASAC10, H_A 1, PER_W": {training: [93.2, 1.2], test: [31.0, 8.7]}
  "ASAC10, H_A 1, ABER_W": {training: [90.4, 2.1], test: [22.0, 5.1]}
