# The N Gaussians that are anchored to one keyframe.

uint32 keyframe  # Its id

# The camera saw exp(log gain) * color + offset: the log gains of red, green and blue, then their
# offsets.
float32[6] exposure

# N x 14, in the keyframe's optical frame: mean (3, metres), natural log of the standard deviations
# in metres (3), quaternion of any length (w, x, y, z), logit of opacity, RGB (3; 1 is white).
float32[] gaussians
