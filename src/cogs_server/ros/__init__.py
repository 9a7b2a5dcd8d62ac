"""The server as a ROS 2 node."""
