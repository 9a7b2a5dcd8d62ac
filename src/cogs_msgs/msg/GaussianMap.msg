# The merged map: the submaps of all robots that are joined to it.

std_msgs/Header header
Submap[] submaps
