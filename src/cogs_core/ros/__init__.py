"""What the ROS nodes share. `images`, `pairing` and `names` work without ROS, for bags."""
