# A policy to the monitor, in reply to Observations.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

float64[] deltas  # 7 changes of angle a world, in radians
