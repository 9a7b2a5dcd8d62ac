# The server's parameters. docs/ros-reference.md and docs/settings.md list them all.
/**:
  ros__parameters:
    device: auto
    map_frame: map
    cloud_points: 200000
    refinement:
      effort: normal
