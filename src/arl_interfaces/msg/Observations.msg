# Monitor to a policy.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

float32[] observations  # one row a world
uint64 episode
uint32 attempt          # how many moves the shield has turned down in this step
bool at_random          # act uniformly at random, and not by the weights
uint64 weights_version  # of the weights by which to act otherwise
