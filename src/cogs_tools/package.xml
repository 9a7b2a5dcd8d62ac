<?xml version="1.0"?>
<package format="3">
  <name>cogs_tools</name>
  <version>0.2.0</version>
  <description>The cogs command: map, play, convert, render and score recordings</description>
  <maintainer email="maintainers@example.invalid">Co-GS SLAM maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <exec_depend>cogs_agent</exec_depend>
  <exec_depend>cogs_core</exec_depend>
  <exec_depend>cogs_msgs</exec_depend>
  <exec_depend>cogs_server</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
