"""Compiled geometry. `rade_sim.collision.geometry` is the interface to it."""
