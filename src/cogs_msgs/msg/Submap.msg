# Consecutive keyframes of one robot.

string robot
uint32 segment  # The server's number for the stretch of unbroken tracking
uint32 number   # In its segment
Keyframe[] keyframes
