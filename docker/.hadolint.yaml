ignored:
  - DL3008  # ROS's apt repository keeps only the latest version of each package
  - SC1091  # the sourced files exist only in the image
