"""A run's settings, its folder, and the files in it."""
