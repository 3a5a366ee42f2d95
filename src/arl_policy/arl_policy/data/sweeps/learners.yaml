title: Every learner on the maze, with and without ARL
seeds: 5
settings: {env: Maze-v0, k: 16, k_adversary: 4}
grid:
  learner: [sac, td3, ddpg, ppo, trpo, npg]
  adversary: [none, value]
