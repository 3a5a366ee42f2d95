"""What moves: the description of each back end, and the simulators."""
