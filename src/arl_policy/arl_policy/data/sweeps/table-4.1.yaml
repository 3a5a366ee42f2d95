title: "Table 4.1: SAC against ASAC with H_A = 20"
seeds: 10
variants:
  "SAC": {preset: thesis-sac}
  "ASAC10, H_A 20": {preset: thesis-asac, k: 10, adversary_horizon: 20}
  "ASAC100, H_A 20": {preset: thesis-asac, k: 100, adversary_horizon: 20}
  "ASAC1000, H_A 20": {preset: thesis-asac, k: 1000, adversary_horizon: 20}
published:
  "SAC": {training: [90.5, 4.8], test: [17.0, 6.6]}
  "ASAC10, H_A 20": {training: [86.4, 8.7], test: [39.7, 5.3]}
  "ASAC100, H_A 20": {training: [84.2, 7.3], test: [32.1, 4.8]}
  "ASAC1000, H_A 20": {training: [76.0, 10.7], test: [35.0, 6.4]}
