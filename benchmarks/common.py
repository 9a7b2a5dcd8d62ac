"""What the benchmarks share."""

import argparse
import time
from pathlib import Path

import numpy as np


def parser_of_sets(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sets", nargs="+", type=Path, help="folders with a recording per robot")
    return parser


def robots_of(folder):
    return sorted(path.parent for path in folder.glob("*/rgb.txt"))


def print_header(*titles):
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def median_milliseconds(function, repeats=50):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1000 * np.median(times)
