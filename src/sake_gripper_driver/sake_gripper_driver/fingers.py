"""How the gap between the fingertips follows the servo. It comes from SAKE's model, and has not been measured."""

import math

TRAVEL = 2500  # ticks from closed to open
_SWING = 1.84  # radians that each finger rotates in that travel. Open fingers point straight out to the sides
_REACH = 0.1  # metres from a knuckle to the middle of its pad


def gap_at(opening: float) -> float:
    """Return the gap in metres at `opening` ticks from closed. A tick is about 0.14 mm near closed."""
    return 2 * _REACH * (math.cos(_SWING * (1 - opening / TRAVEL)) - math.cos(_SWING))


GAP = gap_at(TRAVEL)  # metres between open fingers


def opening_for(gap: float) -> int:
    """Return the ticks from closed that come nearest to a gap in metres."""
    cosine = min(max(gap, 0) / (2 * _REACH) + math.cos(_SWING), 1)
    return round(TRAVEL * (1 - math.acos(cosine) / _SWING))
