# Monitor to the back end: go to the targets along straight lines in joint space.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

int64[] worlds
float64[] targets  # 7 angles a world
# Empty for a move. Otherwise a turn begins at the targets, with the fixed object displaced
# by 6 numbers a world: a shift in metres, then a rotation vector about its centre.
float64[] offsets
uint8 role  # whose move it is, as in EpisodeRequest

string fault  # if not empty: stop, for this reason
