"""Faults that are the user's to fix, and how a program ends on one."""

import logging
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad input. The message is one line that names the cause and the remedy."""


# Faults of the machine or of its set-up. Setting a robot's data aside would not cure them.
ENVIRONMENT_FAULTS = InputError, OSError, ImportError, MemoryError, sqlite3.Error


@contextmanager
def reporting(program: str) -> Iterator[None]:
    """Show the log, and end with one line in place of a traceback if the user can fix the fault."""
    logging.basicConfig(format="%(message)s")
    for package in "cogs_core", "cogs_agent", "cogs_server", "cogs_tools":
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        yield
    except InputError as error:
        sys.exit(f"{program}: {error}")
    except OSError as error:
        sys.exit(f"{program}: {error}. Check the path, its permissions and the free disk space.")
    except sqlite3.DatabaseError as error:
        sys.exit(f"{program}: Cannot use the map store: {error}. Check the file and the disk.")
    except ImportError as error:
        if not (error.name or "").startswith(("rclpy", "tf2_ros")) and "_msgs" not in str(error):
            raise
        sys.exit(f"{program}: {error}. Source ROS 2 and the built workspace (docs/ros.md).")
