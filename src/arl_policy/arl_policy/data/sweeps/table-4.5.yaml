# The published PER_W repeats PER, and looks miscopied: its printed return implies 83%.
title: "Table 4.5: replay under the sparse reward"
seeds: 10
variants:
  "SAC, sparse": {preset: thesis-sac, reward: sparse}
  "PER, sparse": {preset: thesis-sac, reward: sparse, replay: per}
  "ABER, sparse": {preset: thesis-sac, reward: sparse, replay: aber}
  "ABER_MAX, sparse": {preset: thesis-sac, reward: sparse, replay: aber_max}
  "PER_W, sparse": {preset: thesis-sac, reward: sparse, replay: per_w}
  "ABER_W, sparse": {preset: thesis-sac, reward: sparse, replay: aber_w}
  "ABER_MAX_W, sparse": {preset: thesis-sac, reward: sparse, replay: aber_max_w}
published:
  "SAC, sparse": {training: [78.8, 10.6]}
  "PER, sparse": {training: [77.4, 11.0]}
  "ABER, sparse": {training: [90.4, 4.3]}
  "ABER_MAX, sparse": {training: [32.6, 10.1]}
  "PER_W, sparse": {training: [77.4, 11.0]}
  "ABER_W, sparse": {training: [96.4, 1.6]}
  "ABER_MAX_W, sparse": {training: [40.4, 14.4]}
