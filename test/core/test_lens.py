"""Fisheye lenses, depth that is not distorted like its colour, and masks of other sizes."""

from dataclasses import replace

import cv2
import msgspec
import numpy as np
import pytest

from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.wire.checks import check_message
from cogs_core.wire.messages import KeyframeMessage
from cogs_tools.simulator import route
from simulated import CAMERA, FRAMES, LENS, drive, frames, of_kind, room

POSE = route(0, FRAMES)[0]
WIDE = Camera(900, 700, 200, 200, 449.5, 349.5)
FISHEYE = (-0.02, 0.04, -0.03, 0.005)
BARREL = (-0.2, 0.05, 0, 0, 0)


def depth_error(lens, depth):
    """Return the 80th percentile in metres, after undistortion."""
    found, true = lens.undistort_depth(depth), room(0).render_frame(lens.pinhole, POSE).depth
    return np.percentile(abs(found - true)[found > 0], 80)


def test_a_fisheye_image_becomes_the_pinhole_cameras():
    camera, wide = replace(CAMERA, fx=130, fy=130), room(0).render_frame(WIDE, POSE)
    pixels = np.dstack(np.meshgrid(np.arange(240.0), np.arange(180.0)))
    there = cv2.fisheye.undistortPoints(pixels, camera.matrix, np.array(FISHEYE), P=WIDE.matrix)
    there = there.astype(np.float32).reshape(180, 240, 2)
    color = cv2.remap(wide.color, there, None, cv2.INTER_LINEAR)
    depth = cv2.remap(wide.depth, there, None, cv2.INTER_NEAREST)
    lens = Lens.of(camera, FISHEYE, "equidistant")
    assert depth_error(lens, depth) < 0.01 < depth_error(Lens.of(camera, FISHEYE), depth) / 5
    again = lens.distort(lens.undistort(Frame(0, color, depth)).color)
    assert cv2.PSNR(again[20:-20, 20:-20], color[20:-20, 20:-20]) > 26


def test_a_fisheye_of_over_180_degrees_is_cut_to_120():
    lens = Lens.of(Camera(848, 800, 250, 250, 423.5, 399.5), FISHEYE, "equidistant")
    assert np.degrees(np.arctan(lens.pinhole.cx / lens.pinhole.fx)) == pytest.approx(60)
    assert lens.visible.all()
    with pytest.raises(InputError, match="fold"):
        Lens.of(lens.raw, (-0.9, 0, 0, 0), "equidistant")


@pytest.mark.parametrize(("step", "tolerance"), [(1, 0.0015), (2, 0.01)])
def test_pinhole_depth_is_not_undistorted(step, tolerance):
    lens = Lens.of(CAMERA, BARREL, pinhole_depth=CAMERA).resized(240 // step, 180 // step)
    depth = room(0).render_frame(lens.raw, POSE).depth
    assert depth_error(lens, depth) < tolerance
    assert depth_error(replace(lens, pinhole_depth=None), depth) > 0.03
    assert not lens.undistort_depth(depth)[~lens.visible].any()
    back = lens.distort_depth(room(0).render_frame(lens.pinhole, POSE).depth)
    assert np.percentile(abs(back - depth), 80) < tolerance


def test_resampled_depth_stays_on_either_side_of_an_edge():
    depth = np.where(np.arange(240) < 70, 1, np.float32(3)) * np.ones((180, 1), np.float32)
    depth[:, 200:] = 0
    found = Lens.of(CAMERA, BARREL, pinhole_depth=CAMERA).undistort_depth(depth)
    assert (np.isclose(found[..., None], [0, 1, 3], rtol=0.01).any(axis=-1)).all()


def test_a_lens_crosses_the_wire_and_one_that_was_stored_earlier_opens():
    lens = Lens.of(CAMERA, FISHEYE, "equidistant", CAMERA)
    (keyframe,) = of_kind(KeyframeMessage, drive("r", [(0, frames(0)[0])], lens=lens))
    check_message(keyframe)
    assert keyframe.lens == lens
    with pytest.raises(InputError, match="no camera's"):
        check_message(msgspec.structs.replace(keyframe, lens=replace(lens, distortion=BARREL)))
    lens = Lens.of(CAMERA, BARREL)
    earlier = {
        key: getattr(lens, key) for key in ("raw", "distortion", "pinhole", "mask", "readout")
    }
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(earlier), type=Lens) == lens


def test_a_larger_mask_hides_every_pixel_that_it_touches(tmp_path):
    mask = np.full((540, 720), 255, np.uint8)
    mask[302:], mask[30, 61] = 0, 0
    cv2.imwrite(tmp_path / "mask.png", mask)
    expected = np.ones((180, 240), bool)
    expected[100:], expected[10, 20] = False, False
    np.testing.assert_array_equal(LENS.masked(tmp_path / "mask.png").visible, expected)
