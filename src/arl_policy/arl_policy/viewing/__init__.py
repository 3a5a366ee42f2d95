"""Watching episodes in 3D, in a browser or as an animation. Nothing here needs ROS."""
