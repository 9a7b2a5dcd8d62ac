"""Map and score each set with the installed command. Further options go to `cogs run`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from common import parser_of_sets, print_header, print_row, robots_of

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


def measure(folder, out, options):
    seconds, gigabytes, scores = run_and_score(folder, out, *options)
    error, keyframes = scores["trajectory"], scores["keyframes"]
    print_row(
        folder.name,
        scores["components"],
        f"{scores['tracked']:.1%}",
        f"{error['ate_cm']:.3f} cm",
        f"{error['rotation_degrees']:.2f}°",
        f"{keyframes['psnr']:.1f} dB",
        f"{scores['held_out']['psnr']:.1f} dB",
        f"{keyframes['ssim']:.3f}",
        f"{keyframes['depth_l1_cm']:.2f} cm",
        f"{seconds:.0f} s",
        f"{gigabytes:.1f} GB",
    )


if __name__ == "__main__":
    parser = parser_of_sets(__doc__)
    parser.add_argument("--results", type=Path, default=Path("out/benchmarks"))
    arguments, options = parser.parse_known_args()
    print_header(
        "Set", "Components", "Tracked", "Joint ATE", "Rotation", "Keyframe PSNR", "Held-out PSNR",
        "SSIM", "Depth L1", "Time", "Memory",
    )  # fmt: skip
    for folder in arguments.sets:
        measure(folder, arguments.results / folder.name, options)
