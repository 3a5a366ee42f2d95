"""Bags: writing them, reading whatever rosbag2 writes, and scoring them again. Nothing here needs ROS."""
