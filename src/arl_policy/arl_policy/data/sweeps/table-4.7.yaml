# The thesis prints one baseline in tables 4.7 to 4.9. The one here is this setting's, from tables 4.1 to 4.3.
title: "Table 4.7: replay with ASAC100, H_A = 20"
seeds: 10
variants:
  "ASAC100, H_A 20": {preset: thesis-asac, k: 100, adversary_horizon: 20}
  "ASAC100, H_A 20, PER_W": {preset: thesis-asac, k: 100, adversary_horizon: 20, replay: per_w}
  "ASAC100, H_A 20, ABER_W": {preset: thesis-asac, k: 100, adversary_horizon: 20, replay: aber_w}
published:
  "ASAC100, H_A 20": {training: [84.2, 7.3], test: [32.1, 4.8]}
  "ASAC100, H_A 20, PER_W": {training: [80.8, 6.2], test: [21.8, 4.4]}
  "ASAC100, H_A 20, ABER_W": {training: [79.4, 7.5], test: [34.5, 4.3]}
