"""Keeping messages on the robot's disk until the server has stored them."""
