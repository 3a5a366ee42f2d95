"""Searches in a scene: paths, inverse kinematics, starts, and the calibration of its poses."""
