cmake_minimum_required(VERSION 3.20)
project(cogs_server NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
ament_python_install_package(${PROJECT_NAME} PACKAGE_DIR .)
install(PROGRAMS ros/__main__.py DESTINATION lib/${PROJECT_NAME} RENAME server)
ament_package()
