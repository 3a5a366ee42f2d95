"""The words on `gripper/state`. Those who only listen need not have the servo's SDK."""

OFFLINE, FAULT, UNCALIBRATED, MOVING, EMPTY, HOLDING = "offline", "fault", "uncalibrated", "moving", "empty", "holding"
