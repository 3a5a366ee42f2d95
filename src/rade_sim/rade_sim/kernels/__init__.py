"""Compiled geometry. `rade_sim.geometry` is the interface to it."""
