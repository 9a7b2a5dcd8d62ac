"""The robot's side: RGB-D frames in, keyframes, submaps and frame poses out."""
