"""A driver for the SAKE EZGripper: one Dynamixel MX-64 that closes the fingers by a tendon."""
