"""An arm behind a trajectory controller: its motion, guards, preflight, operator and profile."""
