# A keyframe, and the N Gaussians that are anchored to it.

uint32 number                  # In its segment
builtin_interfaces/Time stamp  # Of the colour image
geometry_msgs/Pose pose        # Of the camera's optical frame, in the map

# The camera saw color_gain * color + color_offset, for red, green and blue.
float32[3] color_gain
float32[3] color_offset

# In the keyframe's optical frame. All are empty until the keyframe's submap has arrived.
float32[] means      # N x 3, metres
float32[] scales     # N x 3, standard deviations in metres
float32[] rotations  # N x 4, unit quaternions as x, y, z, w
float32[] opacities  # N, from 0 to 1
float32[] colors     # N x 3, RGB; 1 is white, and highlights may pass it
