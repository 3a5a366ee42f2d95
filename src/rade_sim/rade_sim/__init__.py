"""The robot-arm disentangling environment (RADE). Importing it registers `Rade-v0` with Gymnasium."""

import gymnasium

gymnasium.register("Rade-v0", entry_point="rade_sim.env:RadeEnv", vector_entry_point="rade_sim.env:RadeVectorEnv")
