"""A wrong calibration stops every way of mapping a recording, with the value that is right."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from cogs_tools.api import InputError, Lens, Session
from command import cogs
from simulated import CAMERA, frames, unaligned, with_focal


def write(folder, stream, camera):
    for kind in "color", "depth":
        (folder / kind).mkdir(parents=True)
    for number, frame in enumerate(stream):
        name = f"{1000 + number / 10:.6f}.png"
        cv2.imwrite(str(folder / "color" / name), frame.color[..., ::-1])
        cv2.imwrite(str(folder / "depth" / name), np.rint(frame.depth * 1000).astype(np.uint16))
    size = {"image_width": camera.width, "image_height": camera.height}
    matrix = {"camera_matrix": {"data": camera.matrix.ravel().tolist()}}
    (folder / "camera.yaml").write_text(yaml.safe_dump(size | matrix))
    return folder


@pytest.mark.parametrize(
    ("camera", "scale", "cause"),
    [(with_focal(1.6), 1, "is 229 pixels, but the camera's motion shows about 14"),
     (CAMERA, 1.45, "not aligned to colour")],
    ids=["focal length", "alignment"],
)  # fmt: skip
def test_run_and_inspect_name_the_robot_and_the_cause(
    sources, tmp_path, capsys, camera, scale, cause
):
    bad = write(tmp_path / "bad", [unaligned(each, scale, 0) for each in frames(1)], camera)
    error = cogs("run", sources / "a", bad, "--out", tmp_path / "out")
    assert error.startswith("cogs: bad: ")
    assert cause in error
    assert not (tmp_path / "out").exists()
    cogs("inspect", bad)
    assert cause in capsys.readouterr().out


def test_inspect_shows_what_the_images_confirm(tmp_path, capsys):
    cogs("inspect", write(tmp_path / "good", frames(1), CAMERA))
    shown = capsys.readouterr().out
    assert "motion shows fx 14" in shown
    assert "outlines in depth and colour agree" in shown


def test_a_session_refuses_further_frames(tmp_path):
    with pytest.raises(InputError, match=r"^r: .* focal"), Session(tmp_path) as session:  # noqa: PT012
        session.add_robot("r", Lens.of(with_focal(1.6)))
        for number, frame in enumerate(frames(0)):
            session.feed("r", replace(frame, stamp=number / 10))
    assert not list(tmp_path.iterdir())
