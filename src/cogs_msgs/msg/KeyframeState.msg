# A keyframe without its Gaussians.

uint32 id  # Unique in the map
string robot
uint32 segment                 # The server's number for the stretch of unbroken tracking
uint32 number                  # In its segment
builtin_interfaces/Time stamp  # Of the colour image

# The undistorted camera, in pixels
uint32 width
uint32 height
float64[4] intrinsics  # fx, fy, cx, cy

uint32 component
geometry_msgs/Pose pose  # Of the camera's optical frame, in the component's own frame
uint32[] loops           # Ids of the keyframes with which it closed a loop
