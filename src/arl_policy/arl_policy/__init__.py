"""Adversarial reinforcement learning: learners, the schedule, runs, evaluation and the `arl` command."""

__version__ = "0.1.0"
LIBRARIES = ("torch", "numpy", "numba", "gymnasium")  # those on whose versions the bits of a run depend
