# The trials or server node to the arm: brake on the line, and give up the present request. It is repeated until the
# arm has answered. An arm that serves goals and has no request leaves itself to other programs.

float64 sent_at  # seconds on the machine's monotonic clock; one sent before the arm took up its request is ignored
string cause
