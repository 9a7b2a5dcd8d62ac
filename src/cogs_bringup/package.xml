<?xml version="1.0"?>
<package format="3">
  <name>cogs_bringup</name>
  <version>0.2.0</version>
  <description>Launch files and configuration of Co-GS SLAM</description>
  <maintainer email="maintainers@example.invalid">Co-GS SLAM maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>cogs_agent</exec_depend>
  <exec_depend>cogs_core</exec_depend>
  <exec_depend>cogs_server</exec_depend>
  <exec_depend>cogs_tools</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>realsense2_camera</exec_depend>
  <exec_depend>ros2bag</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rviz2</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
