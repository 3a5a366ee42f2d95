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
float32[] actions            # joint deltas, as fractions of the largest
float64[] rewards            # zero for the adversary, whom the trainer pays
float32[] next_observations
int64[] outcomes
float64[] world_states       # after the move, as in Moves
int64[] contacts             # the pair of bodies that touched, or -1
float64[] clearances         # metres
float64[] distances          # between the centres of the objects, in metres

string fault  # if not empty: the move was aborted for this reason, and there is no transition

float32[] rival_actions  # for RIVALS, the adversary's part of the move

# With touch, what is known of the fixed object after the move. The believed offset in world_states is the mean.
float64[] touches  # 7 angles a world: where a touch brought the arm to rest; NaN if there was none
float64[] spreads  # 6 a world: the standard deviations of the offset
float32[] guesses  # a sample of the offsets that it may have: 24 a world, of 6 numbers each
