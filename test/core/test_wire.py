from contextlib import suppress

import cv2
import numpy as np
import pytest

import simulated
from cogs_core.errors import InputError
from cogs_core.gaussians import COLOR, COLUMNS, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_core.wire import image_codecs, messages
from cogs_core.wire.gaussian_codec import decode_gaussians, encode_gaussians


def some_gaussians(count):
    """They fill about a 250th of a radian each."""
    rng = np.random.default_rng(count)
    gaussians, depth = rng.normal(size=(count, COLUMNS)), rng.uniform(0.3, 20, (count, 1))
    gaussians[:, MEAN] = depth * np.insert(rng.uniform(-1, 1, (count, 2)), 2, 1, axis=1)
    gaussians[:, LOG_SCALE] = np.log(depth / 250) - rng.random((count, 3))
    gaussians[:, ROTATION] /= np.linalg.norm(gaussians[:, ROTATION], axis=1, keepdims=True)
    return gaussians.astype(np.float32)


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_gaussians_come_back_within_a_part_of_their_own_size(count):
    gaussians = some_gaussians(count)
    error = abs(decode_gaussians(encode_gaussians(gaussians)) - gaussians)
    assert error.shape == gaussians.shape
    assert (error[:, MEAN] < gaussians[:, 2:3] / 300).all()
    for columns, most in (LOG_SCALE, 0.26), (ROTATION, 0.13), (LOGIT_OPACITY, 0.51), (COLOR, 0.016):
        assert (error[:, columns] < most).all()


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 2.5e-4), (0.004, 4e-3)])
def test_depth_keeps_its_holes_and_is_rounded_by_less_than_its_noise(noise, tolerance):
    rng = np.random.default_rng(0)
    depth = np.geomspace(0.1, 100, 60000) * (1 + rng.normal(0, noise, 60000))
    depth = (depth * (rng.random(60000) > 0.05)).reshape(60, 1000).astype(np.float32)
    decoded = image_codecs.decode_depth(image_codecs.encode_depth(depth))
    assert decoded.dtype == np.float32
    np.testing.assert_allclose(decoded, depth, rtol=tolerance)


def test_colour_keeps_its_channels_and_its_detail():
    color = simulated.frames(0)[0].color
    assert cv2.PSNR(image_codecs.decode_color(image_codecs.encode_color(color)), color) > 37.5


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
    data = encode_gaussians(some_gaussians(50))
    for at in range(len(data)):
        with suppress(InputError):
            decoded = decode_gaussians(data[:at] + rng.bytes(1) + data[at + 1 :])
            assert np.isfinite(decoded).all()
            assert decoded.shape[1] == COLUMNS


@pytest.mark.parametrize("name", ["", "..", ".hidden", "a/b", "a\\b", "a\n", "x" * 201, "é" * 130])
def test_a_name_that_is_no_safe_file_name_is_refused(name):
    with pytest.raises(InputError, match="cannot name a robot"):
        messages.check_robot_name(name)
