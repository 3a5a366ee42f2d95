"""ROS 2 nodes. They convert messages and call the core, which imports no ROS."""
