"""Running the installed `cogs` command, with its time and memory measured."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from common import robots_of

COGS = Path(sys.executable).with_name("cogs")


def run_measured(*arguments):
    """Return the command's wall time in seconds, and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen([COGS, *arguments], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("cogs failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def run_and_score(folder, out, *options):
    """Return seconds, gigabytes, and the scores of `cogs eval`."""
    command = "run", *robots_of(folder), "--out", out, "--overwrite", "--holdout", "10", *options
    return *run_measured(*command), json.loads(
        subprocess.check_output([COGS, "eval", out, "--json"])
    )
