# One robot, as the server knows it.

string name
bool joined      # It is located in the merged map
string frame_id  # The frame that it is located in, and the parent of its odometry frame
uint32 keyframes
uint64 bytes_received
float32 seconds_silent  # Since its last chunk
