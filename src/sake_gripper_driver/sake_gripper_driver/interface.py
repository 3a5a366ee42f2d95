"""The gripper node's states, and its parameters' defaults. Its clients can import these without the servo's SDK."""

# What is published on `gripper/state`.
OFFLINE = "offline"
FAULT = "fault"
UNCALIBRATED = "uncalibrated"
MOVING = "moving"
EMPTY = "empty"
HOLDING = "holding"

SERVO_ID = 1
REPLY_SECONDS = 0.2  # that the servo has for each try of a request
THINNEST = 0.003  # metres; fingers that close further than this hold nothing
SLIP = 0.005  # metres by which a grip may give before it counts as lost
