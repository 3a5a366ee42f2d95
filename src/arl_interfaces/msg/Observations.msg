# Monitor to a policy.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

uint64 episode
uint64 weights_version
uint32 attempt          # how many moves the shield has turned down in this step
float32[] observations  # one row a world
