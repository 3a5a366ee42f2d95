"""Trials of a trained policy: which to run, and running them."""
