# The trials or server node to the arm, the display and the bag: where the fixed object is taken to be.

float64[6] offset  # from the scene, as in Moves
string start       # the name of the start for which it has been latched; empty if it is only being tracked
float64[] joints   # the 7 angles of that start, as it has moved with the object
