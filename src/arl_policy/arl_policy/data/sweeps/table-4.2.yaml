title: "Table 4.2: SAC against ASAC with H_A = 5"
seeds: 10
variants:
  "SAC": {preset: thesis-sac}
  "ASAC10, H_A 5": {preset: thesis-asac, k: 10, adversary_horizon: 5}
  "ASAC100, H_A 5": {preset: thesis-asac, k: 100, adversary_horizon: 5}
  "ASAC1000, H_A 5": {preset: thesis-asac, k: 1000, adversary_horizon: 5}
published:
  "SAC": {training: [90.5, 4.8], test: [17.0, 6.6]}
  "ASAC10, H_A 5": {training: [80.0, 6.0], test: [22.6, 7.0]}
  "ASAC100, H_A 5": {training: [74.3, 8.3], test: [31.8, 7.3]}
  "ASAC1000, H_A 5": {training: [78.6, 4.3], test: [36.7, 6.2]}
