#!/usr/bin/env python3
"""`cogs-agent` and `ros2 run cogs_agent agent`."""

from cogs_core.errors import reporting


def main() -> None:
    with reporting("cogs-agent"):
        from cogs_agent.ros.node import run  # needs ROS

        run()


if __name__ == "__main__":
    main()
