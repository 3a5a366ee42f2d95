# Trainer to a policy.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

uint64 version     # the number of updates behind them
float32[] weights  # flat parameters of the actor
