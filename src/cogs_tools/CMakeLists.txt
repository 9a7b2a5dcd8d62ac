cmake_minimum_required(VERSION 3.20)
project(cogs_tools NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
ament_python_install_package(${PROJECT_NAME} PACKAGE_DIR .)
install(PROGRAMS __main__.py DESTINATION lib/${PROJECT_NAME} RENAME cogs)
ament_package()
