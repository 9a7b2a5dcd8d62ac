"""`cogs inspect`: what was found in a source, and what is amiss."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cogs_core.arrays import Array, Float64
from cogs_core.errors import InputError
from cogs_core.geometry.lens import Lens
from cogs_core.settings import Tracking
from cogs_core.wire.image_codecs import decode_mask
from cogs_tools.calibration import check_calibration, explain
from cogs_tools.evaluation.truth import read_truth
from cogs_tools.options import Selection
from cogs_tools.recordings import check_recording, open_recordings
from cogs_tools.recordings.recording import Recording

_SAMPLES = 30  # frames that are decoded, unless all are
_GAP = 5  # frame periods
_LEAST_COVERAGE = 0.3


def inspect(sources: list[Path], selection: Selection, thorough: bool) -> Iterator[str]:
    """Yield a paragraph on each robot."""
    for robot, recording in open_recordings(sources, selection, checked=False).items():
        reader, problems = recording.reader, []
        try:
            check_recording(recording)
        except InputError as error:
            problems.append(f"`cogs run` refuses it: {error}")
        stamps, depths, coverage = _survey(recording, thorough)
        facts = {"Robot": robot, "Source": f"{reader.path} ({reader.layout})", **reader.streams}
        facts["Camera"] = _describe_lens(recording.lens)
        facts["Alignment"] = _describe_alignment(recording)
        if recording.selection.mask:
            kept = decode_mask(recording.lens.mask).mean()
            facts["Mask"] = f"{recording.selection.mask}, which leaves {kept:.0%} of the pixels"
        facts["Frames"] = _describe_timing(stamps, problems)
        scale = recording.selection.depth_scale or reader.depth_scale
        facts["Depth unit"] = f"{scale:g} to a metre, if depth is in integers"
        facts["Depth range"] = _describe_depth(depths, coverage, problems)
        facts["Data check"] = _describe_calibration(recording, problems)
        facts["Ground truth"] = _describe_truth(recording, problems)
        facts["Problems"] = ("\n" + 14 * " ").join(problems + recording.problems()) or "none"
        yield "\n".join(f"{title:<14}{text}" for title, text in facts.items())


def _survey(recording: Recording, thorough: bool) -> tuple[Float64, Float64, list[float]]:
    """Return all stamps, and some depths and the depth's coverage in some frames."""
    stamps, depths, coverage, recording.skipped = [], list[Array]([np.empty(0)]), [], []
    every = max(len(recording) // _SAMPLES, 1)
    for number, capture in enumerate(recording.captures()):
        stamps.append(capture.stamp)
        try:
            if number % every == 0:
                depth = recording.decode(capture).depth[::4, ::4]
                depths.append(depth[depth > 0])
                coverage.append(float(np.mean(depth > 0)))
            elif thorough:
                capture.decode()
        except InputError as error:
            recording.skipped.append(str(error))
    return np.array(stamps), np.concatenate(depths), coverage


def _describe_lens(lens: Lens) -> str:
    c, distortion = lens.raw, ", ".join(f"{each:.3g}" for each in lens.distortion) or "none"
    optics = f"fx {c.fx:.1f}, fy {c.fy:.1f}, cx {c.cx:.1f}, cy {c.cy:.1f}"
    model = "equidistant " * (lens.model == "equidistant")
    return f"{c.width}x{c.height}, {optics}; {model}distortion {distortion}"


def _describe_alignment(recording: Recording) -> str:
    if (depth := recording.reader.depth_camera) is None:
        pinhole = ", without its distortion" * bool(recording.reader.lens.pinhole_depth)
        return f"depth is taken as aligned to colour{pinhole}"
    apart, camera = 1000 * np.linalg.norm(depth.color_from_depth[:3, 3]), depth.lens.raw
    return f"depth is registered from a {camera.width}x{camera.height} camera {apart:.0f} mm away"


def _describe_calibration(recording: Recording, problems: list[str]) -> str:
    check = check_calibration(recording, Tracking())
    if check.fault:
        problems.append(f"`cogs run` refuses it: {explain(recording, check.fault)}")
        return "the images refute the calibration"
    focal, outlines = (
        "too little turning to test the focal length",
        "too few outlines to test the alignment",
    )
    if check.focal:
        fx = recording.reader.lens.raw.fx * np.exp(check.focal.log_factor)
        focal = f"motion shows fx {fx:.0f} ± {fx * check.focal.deviation:.0f}"
    if check.registration_passed:
        outlines = "outlines in depth and colour agree"
    return f"{focal}; {outlines}"


def _describe_timing(stamps: Float64, problems: list[str]) -> str:
    steps = np.diff(stamps)
    if not (steps > 0).any():
        return str(len(stamps))
    period = np.median(steps[steps > 0])
    if gaps := int((steps > _GAP * period).sum()):
        problems.append(f"{gaps} gaps in the stamps, of up to {steps.max():.2f} s.")
    if backwards := int((steps <= 0).sum()):
        problems.append(f"{backwards} stamps are no later than the one before.")
    return f"{len(stamps)} over {np.ptp(stamps):.1f} s, at {1 / period:.1f} Hz"


def _describe_depth(depths: Float64, coverage: list[float], problems: list[str]) -> str:
    if not len(depths):
        problems.append("no frame that was looked at has any depth.")
        return "none"
    if np.mean(coverage) < _LEAST_COVERAGE:
        problems.append("little of the image has depth. Check the range and the projector.")
    near, median, far = np.percentile(depths, [1, 50, 99])
    share = np.mean(coverage)
    return f"{near:.2f} to {far:.2f} m, median {median:.2f} m, in {share:.0%} of the pixels"


def _describe_truth(recording: Recording, problems: list[str]) -> str:
    try:
        truth = read_truth(recording)
    except InputError as error:
        problems.append(f"`cogs eval` refuses it: {error}")
        return "unreadable"
    return f"{len(truth[0])} poses" if truth else "none"
