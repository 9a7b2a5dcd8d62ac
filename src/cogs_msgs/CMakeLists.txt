cmake_minimum_required(VERSION 3.20)
project(cogs_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Acknowledgement.msg
  msg/Block.msg
  msg/Chunk.msg
  msg/ComponentFrame.msg
  msg/GaussianMap.msg
  msg/Keyframe.msg
  msg/KeyframeState.msg
  msg/MapUpdate.msg
  msg/RobotStatus.msg
  msg/Status.msg
  msg/Submap.msg
  srv/GetMapUpdate.srv
  srv/Refine.srv
  srv/Render.srv
  srv/Resend.srv
  srv/Reset.srv
  srv/Save.srv
  DEPENDENCIES builtin_interfaces geometry_msgs sensor_msgs std_msgs
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
