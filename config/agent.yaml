# The agent's parameters. docs/ros-reference.md and docs/settings.md list them all.
/**:
  ros__parameters:
    # The robot's base, if TF connects it to the camera. Without one, the camera is the base.
    # base_frame: robot_a/base_link

    # Where wheel odometry or an EKF already publishes odom_frame -> base_frame:
    # odom_frame: robot_a/odom
    external_odometry: false

    # By default, a RealSense's aligned_depth_to_color is taken as a pinhole image. If its SDK was
    # built without SSE, NEON or CUDA, that depth is distorted like the colour:
    # depth_projection: distorted

    tracking:
      max_depth: 20.0
      # An image that is black where the camera sees the robot itself.
      # mask: /path/to/mask.png
