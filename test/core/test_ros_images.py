import struct
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from cogs_core.errors import InputError
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.ros.images import color_of, decode_frame, depth_of, lens_of, stamp_of
from cogs_core.ros.names import as_robot_name, check_topic_name
from cogs_core.ros.pairing import Pairer
from writers import Messages, rvl

RNG = np.random.default_rng(0)
COLOR = RNG.integers(256, size=(64, 70, 3), dtype=np.uint8)
MILLIMETRES = RNG.integers(300, 9000, (64, 70), np.uint16) * (RNG.random((64, 70)) > 0.3)
LENS = Lens.of(Camera(70, 64, 50, 50, 35, 32))


def header(stamp=0.0, frame="optical"):
    sec, nanosec = divmod(round(stamp * 1e9), 10**9)
    return SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec), frame_id=frame)


def raw(pixels, encoding, padding=0, frame="optical"):
    rows = np.pad(pixels.copy().reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    return SimpleNamespace(
        header=header(frame=frame), height=len(pixels), width=pixels.shape[1], encoding=encoding,
        is_bigendian=pixels.dtype.byteorder == ">", step=rows.shape[1], data=rows.tobytes(),
    )  # fmt: skip


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize(("encoding", "order"), [("rgb8", [0, 1, 2]), ("bgra8", [2, 1, 0, 0])])
def test_raw_colour_becomes_rgb(encoding, order, padding):
    np.testing.assert_array_equal(color_of(raw(COLOR[..., order], encoding, padding)), COLOR)


def test_compressed_colour_becomes_rgb():
    message = SimpleNamespace(format="rgb8; png compressed bgr8", data=png(COLOR[..., ::-1]))
    np.testing.assert_array_equal(color_of(message), COLOR)


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("encoding", "dtype", "unit"),
    [("16UC1", "<u2", 1), ("mono16", ">u2", 1), ("32FC1", "<f4", 1e-3)],
)
def test_raw_depth_becomes_metres(encoding, dtype, unit, padding):
    depth = depth_of(raw((MILLIMETRES * unit).astype(dtype), encoding, padding))
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, MILLIMETRES / 1000, rtol=1e-6)


@pytest.mark.parametrize(("suffix", "code"), [("", png), (" png", png), (" rvl", rvl)])
def test_compressed_depth_becomes_metres(suffix, code):
    metres, a, b = MILLIMETRES / 1000, 10100.0, -1009.0
    inverse = np.where(metres > 0, a / np.maximum(metres, 0.1) + b, 0).astype(np.uint16)
    for encoding, codes, tolerance in ("16UC1", MILLIMETRES, 1e-6), ("32FC1", inverse, 2e-3):
        data = struct.pack("<iff", 0, a, b) + code(codes)
        message = SimpleNamespace(format=f"{encoding}; compressedDepth{suffix}", data=data)
        np.testing.assert_allclose(depth_of(message), metres, rtol=tolerance)


def test_damaged_rvl_is_refused_or_has_its_size():
    whole, refused = bytes(12) + rvl(MILLIMETRES), 0
    for _ in range(200):
        data = np.frombuffer(
            whole[: RNG.choice([len(whole), RNG.integers(len(whole))])], "u1"
        ).copy()
        data[20:][RNG.random(len(data[20:])) < 3e-4] = 255
        try:
            depth = depth_of(SimpleNamespace(format="16UC1; compressedDepth rvl", data=data))
        except InputError:
            refused += 1
        else:
            assert depth.shape == MILLIMETRES.shape
    assert 100 < refused < 200


@pytest.mark.parametrize(
    ("depth", "cause"),
    [
        (raw(MILLIMETRES, "16UC1", frame="depth_optical"), "align_depth.enable"),
        (raw(MILLIMETRES[:50], "16UC1"), "it is 70x50"),
        (raw(COLOR[..., 0], "mono8"), "16UC1 millimetres"),
        (raw(MILLIMETRES, "32FC1"), "step"),
        (raw(MILLIMETRES, "z16"), "z16"),
    ],
)
def test_depth_that_cannot_be_used_is_refused_with_the_cause(depth, cause):
    with pytest.raises(InputError, match=cause):
        decode_frame(raw(COLOR, "rgb8"), depth, LENS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": [0] * 9}, "Calibrate"),
        ({"distortion_model": "equidistant"}, "5 coefficients of 'equidistant'"),
        ({"distortion_model": "double_sphere"}, "rectified"),
        ({"binning_x": 100}, "leave no image"),
    ],
)
def test_calibration_that_cannot_be_used_is_refused(change, cause):
    info = Messages().camera_info(LENS.raw, distortion=[0.1, 0, 0, 0, 0])
    assert lens_of(info).raw == LENS.raw
    with pytest.raises(InputError, match=cause):
        lens_of(replace(info, **change))


def paired(arrivals):
    pairer = Pairer()
    pairs = (
        p for t, depth in arrivals for p in pairer.add(SimpleNamespace(header=header(t)), depth)
    )
    return [(round(stamp_of(color), 4), round(stamp_of(depth), 4)) for color, depth in pairs]


@pytest.mark.parametrize("offset", [0, 0.004, -0.004])
@pytest.mark.parametrize("lag", [-3.5, -0.5, 0.5, 3.5])
def test_each_colour_image_gets_the_nearest_depth_even_at_a_high_rate(offset, lag):
    colors = [(i, 1 + i / 100, False) for i in range(50) if i % 7]
    depths = [(i + lag, 1 + i / 100 + offset, True) for i in range(52)]
    expected = [(round(t, 4), round(t + offset, 4)) for _, t, _ in colors]
    assert paired(each[1:] for each in sorted(colors + depths)) == expected


@pytest.mark.parametrize("first", [False, True])
def test_pairing_goes_on_after_the_clock_is_reset(first):
    arrivals = [(t, depth) for t in (9, 10, 1, 2) for depth in (first, not first)]
    assert paired(arrivals) == [(9, 9), (10, 10), (1, 1), (2, 2)]
    assert paired([(9, first), (10, first), *arrivals[4:]]) == [(1, 1), (2, 2)]


@pytest.mark.parametrize("text", ["my-robot.local", "7", "", "é", "a__b_", "x" * 63 + "-y"])
def test_any_text_gives_a_name_that_ros_accepts(text):
    check_topic_name(as_robot_name(text))
    with pytest.raises(InputError):
        check_topic_name(text)


def test_images_whose_stamps_never_change_are_paired_in_order():
    pairer, pairs = Pairer(), []
    for number in range(5):
        for is_depth in False, True:
            pairs += pairer.add(SimpleNamespace(header=header(7.0), number=number), is_depth)
    assert [(color.number, depth.number) for color, depth in pairs] == [(n, n) for n in range(5)]
