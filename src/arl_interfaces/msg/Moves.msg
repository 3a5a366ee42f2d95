# Monitor to the back end: reset worlds, or move their arms along straight lines in joint space.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

uint8 RESET=0
uint8 MOVE=1
uint8 PROBE=2    # a move that may touch the fixed object: it is slow, and a touch ends it
uint8 RETREAT=3  # back from a touch, along the same line

int64[] worlds
float64[] targets  # 7 angles a world: where its arm is to be afterwards
# For RESET, 25 numbers a world: the 7 angles, then the fixed object's true offset, its believed offset, and the
# grasp's offset. An offset from the scene is a shift in metres, then a rotation vector about the object's centre.
# With touch, every kind has them, as they are before the move.
float64[] world_states
uint8 role  # whose move it is, as in EpisodeRequest

string fault  # if not empty: stop, for this reason

uint8 kind      # RESET, MOVE, PROBE or RETREAT
bool[] refused  # for each world, whether the monitor has refused the policy's move, so that the arm is only measured
