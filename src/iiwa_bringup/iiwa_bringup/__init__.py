"""The ROS side of the robot: the description of the graph, and the two ways to start it."""
