"""Dense RGB-D alignment: one kernel serves tracking, loop verification and keyframe adjustment."""
