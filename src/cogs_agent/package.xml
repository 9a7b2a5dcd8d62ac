<?xml version="1.0"?>
<package format="3">
  <name>cogs_agent</name>
  <version>0.2.0</version>
  <description>The Co-GS SLAM agent: RGB-D tracking and Gaussian submaps on a robot</description>
  <maintainer email="maintainers@example.invalid">Co-GS SLAM maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <exec_depend>cogs_core</exec_depend>
  <exec_depend>cogs_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
