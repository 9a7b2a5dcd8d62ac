# Where a component, a set of joined segments, is shown.

uint32 id
string frame_id
geometry_msgs/Pose pose  # Of the component's own frame, in frame_id
