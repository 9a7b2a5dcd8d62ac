"""Run the calibration check on each robot as it is, from many starts, and with faults put in."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np

from cogs_agent.preprocessing.images import preprocess
from cogs_core.calibration.check import CalibrationCheck
from cogs_core.devices import set_up_device
from cogs_core.registration.pyramid import ImagePair
from cogs_core.settings import Tracking
from cogs_tools.recordings import open_recording
from common import parser_of_sets, print_header, print_row, robots_of

FAULTS = {
    "Focal x 1.12": {"focal": 1.12},
    "Focal x 1.6": {"focal": 1.6},
    "D435 depth": {"scale": 1.45, "baseline": 0.015},
    "Kinect depth": {"scale": 0.9, "baseline": 0.025},
    "D455 depth": {"baseline": 0.059},
}
EVERY = 10  # samples between starts


def samples_of(robot):
    recording, samples = open_recording(robot), []
    for capture in recording.captures():
        if not samples or capture.stamp - samples[-1][0] >= 0.3:
            frame = preprocess(recording.decode(capture), recording.lens, Tracking())
            samples.append((capture.stamp, ImagePair.of(frame, recording.lens.pinhole)))
    return samples


def with_fault(images, focal=1.0, scale=1.0, baseline=0.0):
    """Falsify the focal length, or take depth from aside and at 1 / `scale` of the focal length."""
    camera, intensity, inverse_depth = images
    v, u = np.nonzero(inverse_depth)
    column = np.rint(u + baseline * camera.fx * inverse_depth[v, u]).astype(int)
    aside = np.zeros((camera.height, 2 * camera.width), np.float32)
    np.maximum.at(aside, (v, column), inverse_depth[v, u])
    shrink = cv2.getRotationMatrix2D((camera.cx, camera.cy), 0, 1 / scale)
    inverse_depth = cv2.warpAffine(aside, shrink, camera.size, flags=cv2.INTER_NEAREST)
    camera = replace(camera, fx=focal * camera.fx, fy=focal * camera.fy)
    return ImagePair(camera, intensity, inverse_depth)


def seconds_to_refuse(samples, **fault):
    check = CalibrationCheck(with_fault(samples[0][1], **fault).camera)
    for stamp, images in samples:
        check.offer(stamp, with_fault(images, **fault))
        check.test_offered()
        if check.fault:
            return stamp - samples[0][0]
        if check.has_passed:
            break
    return None


if __name__ == "__main__":
    sets = parser_of_sets(__doc__).parse_args().sets
    set_up_device("cpu")
    print_header("Set", "Wrongly refused", *FAULTS)
    for folder in sets:
        robots = [samples_of(robot) for robot in robots_of(folder)]
        starts = [each[start:] for each in robots for start in range(0, len(each), EVERY)]
        refused = Counter(seconds_to_refuse(each) is not None for each in starts)
        cells = []
        for fault in FAULTS.values():
            times = [seconds_to_refuse(each, **fault) for each in robots]
            cells.append(", ".join("missed" if t is None else f"{t:.0f} s" for t in times))
        print_row(folder.name, f"{refused[True]} of {len(starts)}", *cells)
