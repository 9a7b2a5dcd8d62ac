"""Every headline speed beside its peer, in one run. It takes kitchen and house-four-d455."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import cv2

from cogs_core.devices import CPU, set_up_device
from cogs_core.wire import gaussian_codec, image_codecs
from cogs_tools.evaluation import evaluate
from cogs_tools.recordings import open_recordings
from cogs_tools.run import run
from commands import run_and_score
from common import print_header, print_row, robots_of
from rasteriser import time_step
from tracking import compare_trackers


def time_dense_slam(folder):
    start, peer = time.perf_counter(), Path(__file__).parent / "peers/dense_slam.py"
    subprocess.run([sys.executable, peer, *robots_of(folder)], check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def busiest_radio(folder, result):
    """Return the most bytes a second that a robot sent, and those of its raw stream."""
    sent, rates = json.loads((result / "report.json").read_text())["bytes_sent"], []
    for robot, recording in open_recordings(robots_of(folder)).items():
        stamps, camera = [each.stamp for each in recording.captures()], recording.lens.raw
        raw = 5 * camera.width * camera.height * len(stamps)
        rates.append([size / (stamps[-1] - stamps[0]) for size in (sent[robot], raw)])
    return max(rates)


def psnr_without_loss(folder, out):
    """Map with JPEG at its best, and with depth and Gaussians rounded 16 times as finely."""
    images = {"_JPEG": [cv2.IMWRITE_JPEG_QUALITY, 100], "_MIN_PSNR": 1e9, "_COARSEST": 1}
    gaussians = {
        "_STEPS": gaussian_codec._STEPS / 16,
        "_ANGULAR_STEP": gaussian_codec._ANGULAR_STEP / 16,
    }
    with patch.multiple(image_codecs, **images), patch.multiple(gaussian_codec, **gaussians):
        run(robots_of(folder), out, holdout=10, overwrite=True)
    return evaluate(out, CPU).keyframes.psnr


def against(title, own, peer, name, unit, note=""):
    print_row(title, f"{own:.1f} {unit}{note}", f"{name}: {peer:.1f} {unit}", f"{peer / own:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", type=Path)
    parser.add_argument("large", type=Path)
    parser.add_argument("--results", type=Path, default=Path("out/benchmarks"))
    arguments = parser.parse_args()
    small, large, results = arguments.small, arguments.large, arguments.results
    set_up_device("cpu")
    print_header("What", "Co-GS", "Peer", "As fast, or as small")
    against("Tracking a frame", *compare_trackers(small)[0], "small_gicp", "ms")
    against("A refinement step", *time_step(100_000, 1.5), "Plain loop", "ms")
    peer = time_dense_slam(small)
    for effort in "fast", "normal":
        seconds, _, scores = run_and_score(small, results / effort, "--effort", effort)
        psnr, title = scores["keyframes"]["psnr"], f"`cogs run --effort {effort}`"
        against(title, seconds, peer, "Open3D dense SLAM", "s", f" for {psnr:.1f} dB")
    sent, raw = busiest_radio(small, results / "normal")
    cost = psnr_without_loss(small, results / "lossless") - psnr
    against("A robot's radio", sent / 1e3, raw / 1e3, "Raw", "kB/s", f", costing {cost:.2f} dB")
    seconds, gigabytes, _ = run_and_score(large, results / large.name)
    print_row(large.name, f"{seconds:.0f} s and {gigabytes:.1f} GB", "", "")
