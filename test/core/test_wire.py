from contextlib import suppress

import cv2
import numpy as np
import pytest

import simulated
from cogs_core.errors import InputError
from cogs_core.gaussians import COLUMNS, per_column
from cogs_core.wire import codecs, messages


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_gaussians_come_back_within_half_a_step(count):
    gaussians = np.random.default_rng(count).normal(0, 5, (count, COLUMNS)).astype(np.float32)
    decoded = codecs.decode_gaussians(codecs.encode_gaussians(gaussians))
    assert decoded.shape == gaussians.shape
    assert (abs(decoded - gaussians) <= per_column(1.3e-4, 0.016, 0.004, 0.063, 0.002)).all()


def test_depth_keeps_its_holes_and_a_quarter_of_a_thousandth():
    rng = np.random.default_rng(0)
    depth = (np.geomspace(0.1, 100, 6000) * (rng.random(6000) > 0.2)).reshape(60, 100)
    decoded = codecs.decode_depth(codecs.encode_depth(depth.astype(np.float32)))
    assert decoded.dtype == np.float32
    np.testing.assert_allclose(decoded, depth, rtol=2.5e-4)


def test_colour_keeps_its_channels_and_its_detail():
    color = simulated.frames(0)[0].color
    assert cv2.PSNR(codecs.decode_color(codecs.encode_color(color)), color) > 38


def test_messages_come_back_unchanged():
    for data in simulated.sent(0):
        assert messages.encode(messages.decode(data)) == data


def test_a_robot_sends_a_small_part_of_its_stream():
    raw = sum(frame.color.nbytes + 2 * frame.depth.size for frame in simulated.frames(0))
    assert sum(map(len, simulated.sent(0))) < raw / 10


def test_another_version_is_refused_by_name():
    with pytest.raises(InputError, match="wire format 9"):
        messages.decode(b"COGS\x09" + simulated.sent(0)[0][5:])


def test_a_message_cut_short_is_refused():
    rng = np.random.default_rng(1)
    for data in simulated.sent(0):
        for length in 0, 4, *rng.integers(len(data), size=5):
            with pytest.raises(InputError):
                messages.decode(data[:length])


def test_damaged_gaussians_are_refused_or_well_formed():
    rng = np.random.default_rng(2)
    data = codecs.encode_gaussians(rng.normal(size=(50, COLUMNS)).astype(np.float32))
    for at in range(len(data)):
        with suppress(InputError):
            decoded = codecs.decode_gaussians(data[:at] + rng.bytes(1) + data[at + 1 :])
            assert np.isfinite(decoded).all()
            assert decoded.shape[1] == COLUMNS


@pytest.mark.parametrize("name", ["", "..", ".hidden", "a/b", "a\\b", "a\n", "x" * 201])
def test_a_name_that_is_no_safe_file_name_is_refused(name):
    with pytest.raises(InputError, match="cannot name a robot"):
        messages.check_robot_name(name)
