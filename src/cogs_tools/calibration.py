"""Testing a recording's calibration against its frames, before any time is spent on mapping it."""

from contextlib import suppress

from cogs_agent.preprocessing.clock import MonotonicClock
from cogs_agent.preprocessing.images import apply_mask, preprocess
from cogs_core.calibration.check import CalibrationCheck
from cogs_core.errors import InputError
from cogs_core.registration.pyramid import ImagePair
from cogs_core.settings import Tracking
from cogs_tools.recordings.recording import Recording


def check_calibration(recording: Recording, settings: Tracking) -> CalibrationCheck:
    """Read on until the frames have confirmed or refuted the calibration, or to the end.

    A doubt that remains is added to the recording's problems.
    """
    lens, clock = apply_mask(recording.lens, settings), MonotonicClock()
    check = CalibrationCheck(recording.reader.lens.raw)
    for capture in recording.captures():
        if check.wants(now := clock.tick(capture.stamp)):
            with suppress(InputError):  # damage is counted when the frames are mapped
                frame = preprocess(recording.decode(capture), lens, settings)
                check.offer(now, ImagePair.of(frame, lens.pinhole))
                check.test_offered()
            if check.has_passed or check.fault:
                break
    if check.doubt:
        recording.reader.problems.append(check.doubt)
    return check


def explain(recording: Recording, fault: str) -> str:
    return f"{fault} See --calibration {recording.name}=FILE in docs/recordings.md."
