# Monitor to trainer, in reply to an EpisodeRequest. Each array has one row for each of the worlds.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

int64 RUNNING=0
int64 TIMEOUT=1
int64 SUCCESS=2
int64 COLLISION=3
int64 WORKSPACE=4
int64 BLOCKED=5

int64[] worlds
float32[] observations
float32[] actions            # joint deltas as fractions of the step; for RIVALS, the adversary's rows follow
float64[] rewards            # zero for the adversary, whom the trainer pays
float32[] next_observations
int64[] outcomes
float64[] states             # 7 angles after the move
int64[] contacts             # the pair of bodies that touched, or -1
float64[] clearances         # metres
float64[] distances          # between the centres of the objects, in metres

string fault  # if not empty: the move was aborted for this reason, and there is no transition
