# The server's progress.

std_msgs/Header header
RobotStatus[] robots
uint32 components  # Sets of joined segments; 1 when everything is merged
uint32 gaussians   # In the merged map, as last published
bool merging       # Keyframes or submaps are being merged, or wait for it
uint32 steps_left  # Of refinement
string folder      # Of the result
