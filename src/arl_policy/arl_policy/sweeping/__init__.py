"""Sweeps: planning a grid of runs, and carrying it out on Dask."""
