"""ROS 1, rosbag2 and RealSense Viewer bags, read without ROS."""
