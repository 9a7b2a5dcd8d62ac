import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from cogs_tools.api import Camera, InputError, Lens, Session, Settings, load
from simulated import LENS, frames

UNREFINED = Settings(refinement={"mode": "none"})


def test_the_documented_examples_run(sources, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in ("robot_a", "a"), ("robot_b", "b é"):
        Path(name).symlink_to(sources / source)
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    names = {"my_frames": [(each.stamp, each.color, each.depth) for each in frames(0)[:10]]}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert cv2.PSNR(names["color"], frames(0)[0].color) > 21
    assert len(load("fed-map").trajectory("rover")[0]) == 10


def test_a_driver_may_reuse_its_buffers(tmp_path):
    buffer = replace(frames(0)[0], color=frames(0)[0].color.copy(), depth=frames(0)[0].depth.copy())
    with Session(tmp_path, UNREFINED) as session:
        session.add_robot(
            "r", Lens.of(Camera(240, 180, *np.float32(LENS.raw.intrinsics)), np.zeros(5))
        )
        for frame in frames(0)[:4]:
            buffer.color[:], buffer.depth[:] = frame.color, frame.depth
            session.feed("r", replace(buffer, stamp=frame.stamp))
        buffer.color[:], buffer.depth[:] = 0, 0
    for keyframe, _, images in load(tmp_path).keyframe_images():
        assert cv2.PSNR(images.color, frames(0)[keyframe.frame].color) > 35
    assert session.report.keyframes == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"depth": np.ones((180, 240), np.uint16)}, "metres as float32"),
        ({"color": np.ones((90, 120, 3), np.uint8)}, "fit the lens"),
        ({"stamp": np.nan}, "seconds"),
    ],
)
def test_a_bad_frame_is_refused_and_nothing_is_written(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause), Session(tmp_path, UNREFINED) as session:  # noqa: PT012
        session.add_robot("r", LENS)
        session.feed("r", replace(frames(0)[0], **change))
    assert not list(tmp_path.iterdir())
