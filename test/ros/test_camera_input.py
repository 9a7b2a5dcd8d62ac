"""The lens that a live agent takes from camera_info and the names of its topics."""

from dataclasses import replace

import pytest
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from std_msgs.msg import Header

from cogs_agent.ros.camera import CameraInput
from cogs_agent.ros.settings import AgentSettings
from cogs_core.geometry.lens import Lens
from cogs_server.ros.map_messages import image
from simulated import CAMERA, LENS, frames

D455 = (-0.057, 0.068, 0.0004, 0.0007, -0.022)
SENSOR = replace(CAMERA.resized(480, 360), width=640, height=480, cx=339.5, cy=219.5)
REGION = RegionOfInterest(x_offset=100, y_offset=40, width=480, height=360)
CASES = {
    "d455": ({}, CAMERA, {"d": D455}, Lens.of(CAMERA, D455, pinhole_depth=CAMERA)),
    "generic": ({"depth_projection": "distorted"}, CAMERA, {"d": D455}, Lens.of(CAMERA, D455)),
    "rectified": ({"color_topic": "color/image_rect"}, replace(CAMERA, fx=200), {"d": D455}, LENS),
    "window": ({}, SENSOR, {"binning_x": 2, "binning_y": 2, "roi": REGION}, LENS),
}


@pytest.mark.parametrize("case", CASES)
def test_the_lens_fits_the_images(fleet, case):
    parameters, camera, fields, lens = CASES[case]
    settings, frame = AgentSettings(robot=case, **parameters), frames(0)[0]
    info = CameraInfo(
        width=camera.width, height=camera.height, distortion_model="plumb_bob",
        k=camera.matrix.ravel(), p=[float(x) for row in CAMERA.matrix for x in (*row, 0)], **fields,
    )  # fmt: skip
    sent = [
        (fleet.node.create_publisher(kind, settings.under_camera(topic), 5), message)
        for kind, topic, message in (
            (CameraInfo, settings.camera_info_topic, info),
            (Image, settings.color_topic, image(Header(), frame.color, "rgb8")),
            (Image, settings.depth_topic, image(Header(), frame.depth, "32FC1")),
        )
    ]
    camera_input, captures = CameraInput(fleet.node, settings), []

    def has_two():
        for publisher, message in sent:
            publisher.publish(message)
        captures.extend(filter(None, [camera_input.take(0.01)]))
        return len(captures) > 1

    fleet.wait_until(has_two)
    assert captures[0].lens == lens
    assert captures[1].lens is captures[0].lens  # or each frame would begin a segment
