cmake_minimum_required(VERSION 3.20)
project(cogs_bringup NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
ament_python_install_package(${PROJECT_NAME} PACKAGE_DIR .)
install(DIRECTORY ../../launch ../../config DESTINATION share/${PROJECT_NAME})
ament_package()
