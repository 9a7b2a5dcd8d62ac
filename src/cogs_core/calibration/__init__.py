"""Testing a calibration against the images: focal length, depth scale and depth registration."""
