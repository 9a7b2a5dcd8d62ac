#!/usr/bin/env python3
"""`cogs-server` and `ros2 run cogs_server server`."""

from cogs_core.errors import reporting


def main() -> None:
    with reporting("cogs-server"):
        from cogs_server.ros.node import run  # needs ROS

        run()


if __name__ == "__main__":
    main()
