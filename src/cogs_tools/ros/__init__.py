"""Recordings as ROS topics and bags, and a whole fleet on one machine."""
