"""The `gazebo` back end, and the world that it shares with `gazebo_control`."""
