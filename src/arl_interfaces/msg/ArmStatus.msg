# The arm node to the operator and the graph: at every change, and twice a second.

string state    # not ready, waiting, moving, paused, idle, ready (for a goal) or stopped
string detail   # what it waits for, or what a confirmation will do
uint32 stops    # how many there have been
string cause    # of the last one
float64[] home  # the 7 angles at which the operator first confirmed; empty until then
