# The thesis prints one baseline in tables 4.7 to 4.9. The one here is this setting's, from tables 4.1 to 4.3.
title: "Table 4.8: replay with ASAC1000, H_A = 5"
seeds: 10
variants:
  "ASAC1000, H_A 5": {preset: thesis-asac, k: 1000, adversary_horizon: 5}
  "ASAC1000, H_A 5, PER_W": {preset: thesis-asac, k: 1000, adversary_horizon: 5, replay: per_w}
  "ASAC1000, H_A 5, ABER_W": {preset: thesis-asac, k: 1000, adversary_horizon: 5, replay: aber_w}
published:
  "ASAC1000, H_A 5": {training: [78.6, 4.3], test: [36.7, 6.2]}
  "ASAC1000, H_A 5, PER_W": {training: [71.2, 9.1], test: [13.4, 3.8]}
  "ASAC1000, H_A 5, ABER_W": {training: [66.9, 10.0], test: [42.8, 4.3]}
