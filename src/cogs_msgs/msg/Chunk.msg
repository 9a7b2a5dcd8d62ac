# A piece of an encoded keyframe, submap or list of frame poses, on its way from a robot to the
# server. The robot sends it again until it is acknowledged. Order and repeats do not matter.

string<=64 robot
string<=64 sender             # The agent's session: random, and new with each start
builtin_interfaces/Time sent  # By the robot's clock
string<=32 last_stored        # Digest of the last message that a server took from this robot
uint32 serial                 # Counts the sender's chunks, repeats too
uint32 message                # Counts the sender's messages
uint32 position               # Of its first cell in the message. A cell is 1 KiB.
uint32 total                  # Of cells in the message; 0 from a robot with nothing to send
uint8[] data                  # At most 16 cells
