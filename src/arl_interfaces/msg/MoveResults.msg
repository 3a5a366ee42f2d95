# The back end to the monitor, in reply to Moves.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

float64[] joints      # 7 measured angles a world
int64[] contacts      # the pair of bodies that touched, or -1
float64[] clearances  # the least found along the move, in metres
float64 stamp         # of the joint state that gave the angles, in seconds; 0 where there is none

string fault  # if not empty: the move was aborted for this reason, and only the stamp is set

float64[] torques  # 7 external torques a world in Nm, less their bias; empty where they are not sensed

float64[] felt  # for PROBE, 7 angles a world: where the torques of a touch were measured, or else as joints
float64[] path  # of an arm with touch, 7 angles a waypoint: its measured way, as far as nothing was felt
