# Joint steps at one placement, from an archive of starts that grows during training. Nothing is explored beforehand.
explore: false
archive: true
observation: relative
actions: joints
step: 0.07
gamma: 0.95
move_cost: 0
clearance_cost: 0.2
clearance_mm: 15
placements: false
grasp_error: 0
