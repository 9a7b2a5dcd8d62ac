#!/usr/bin/env python3
"""`python -m cogs_tools` and `ros2 run cogs_tools cogs`."""

from cogs_tools.cli import main

if __name__ == "__main__":
    main()
