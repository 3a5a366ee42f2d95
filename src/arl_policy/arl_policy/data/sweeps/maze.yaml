# The phases are the same with and without an adversary, so each protagonist gets as many steps and updates.
title: The maze, with and without ARL
seeds: 5
settings: {env: Maze-v0, k: 16, k_adversary: 4}
variants:
  SAC: {adversary: none}
  SAC, ARL: {adversary: value}
  TRPO: {learner: trpo, adversary: none}
  TRPO, ARL: {learner: trpo, adversary: value}
