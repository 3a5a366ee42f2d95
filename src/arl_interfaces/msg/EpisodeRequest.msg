# Trainer to monitor: let one role make one move in each world where its turn goes on.

# Counts the messages of this topic from 1. A reply has the number of what it answers.
uint64 step

uint8 PROTAGONIST=0
uint8 ADVERSARY=1
uint8 SCOUT=2  # the adversary on a random walk that a refused move does not end
uint8 RIVALS=3  # both at once: the adversary's delta is added to the protagonist's

uint64 episode          # counts batches of episodes; random generators are seeded by it
uint8 role
uint32 move             # from 1; the first begins the turn. 0 only takes the arms to the starts
uint64 weights_version  # of the weights with which the role must act; 0 for uniformly random moves
float64[] starts        # 7 angles a world to reset to; empty to go on from where the arms are
uint64 rival_version    # of the adversary's weights, for RIVALS
