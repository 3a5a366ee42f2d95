"""Adversarial reinforcement learning: learners, the schedule, runs, evaluation and the `arl` command."""

__version__ = "0.1.0"
