# Trainer to monitor: let one role make one move in each world where its turn goes on.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

uint8 PROTAGONIST=0
uint8 ADVERSARY=1
uint8 RIVALS=3  # both at once: the adversary's delta is added to the protagonist's

uint64 episode          # counts batches of episodes; random generators are seeded by it
uint8 role
uint32 move             # from 1; the first begins the turn
bool reset              # go to the starts first; if not, the worlds go on from where they are
float64[] starts        # a world's state for each world, as in Moves
bool reset_only         # make no move after that; the reply holds only the states, and the least clearances on the way
bool exploring          # the turn goes on in a world whose move is refused
bool at_random          # the role acts uniformly at random, and not by its weights
uint64 weights_version  # of the weights by which it acts otherwise
bool rival_at_random    # these two are the same for the adversary, if the role is RIVALS
uint64 rival_version
