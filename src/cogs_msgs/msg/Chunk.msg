# A piece of an encoded keyframe, submap or list of frame poses, on its way from a robot to the
# server. The robot sends it again until it is acknowledged. Order and repeats do not matter.

string<=64 robot
string<=64 sender  # Random, and new with each start of the agent
uint32 message     # Counts the sender's messages
uint32 index       # Of this chunk in its message
uint32 count       # Of chunks in the message
uint8[] data       # At most 16 KiB
