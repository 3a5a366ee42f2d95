title: "Table 4.6: replay under the standard reward"
seeds: 10
variants:
  "SAC": {preset: thesis-sac}
  "PER": {preset: thesis-sac, replay: per}
  "ABER": {preset: thesis-sac, replay: aber}
  "ABER_MAX": {preset: thesis-sac, replay: aber_max}
  "PER_W": {preset: thesis-sac, replay: per_w}
  "ABER_W": {preset: thesis-sac, replay: aber_w}
  "ABER_MAX_W": {preset: thesis-sac, replay: aber_max_w}
published:
  "SAC": {training: [90.5, 4.8], test: [17.0, 6.6]}
  "PER": {training: [85.1, 5.2]}
  "ABER": {training: [85.1, 3.5]}
  "ABER_MAX": {training: [36.0, 9.7]}
  "PER_W": {training: [81.2, 6.3]}
  "ABER_W": {training: [89.0, 2.7]}
  "ABER_MAX_W": {training: [48.4, 7.2]}
