"""Map the simulated room through a camera with one flaw at a time, and then with all of them.

Images are scored against the flawless, empty room, so a map gains nothing by copying a flaw.
"""

import argparse
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from cogs_core.devices import set_up_device
from cogs_core.geometry.lens import Lens
from cogs_core.optimisation.images import render_view
from cogs_core.settings import Refinement, Settings
from cogs_server.export.folder import STORE
from cogs_server.map.store import Store
from cogs_tools.evaluation import evaluate
from cogs_tools.render import plan_shots, write_picture
from cogs_tools.run import run
from cogs_tools.simulator import FRAME_RATE, Flaws, Room, room_camera, route, write_recording
from common import print_header, print_row

CAMERA, FRAMES = room_camera(320, 240), 90
CASES = {
    "Noise only": {},
    "D455 lens distortion, doubled": {
        "distortion": (-0.114, 0.136, 0.0008, 0.0014, -0.044),
        "pinhole_depth": True,
    },
    "Depth 20 ms late": {"depth_delay": 0.02},
    "Rolling shutter of 30 ms": {"readout": 0.03},
    "Blur of 20 ms": {"exposure_time": 0.02},
    "Exposure jumps of 2x": {"exposure_jump": 2.0},
    "Depth dropouts": {"dropouts": True},
    "A passer-by": {"passer_by": True},
}
CASES["All of these"] = {name: value for case in CASES.values() for name, value in case.items()}


def true_psnr(out, room, device):
    """Compare pinhole renders at the held-out frames with the room, after one overall gain."""
    with closing(Store(out / STORE)) as store:
        shots = plan_shots(store, 10, device)
    drawn = np.array([render_view(s.scene, s.world_from_camera, Lens.of(CAMERA))[0] for s in shots])
    paths = [route(int(shot.robot), FRAMES)[round(shot.stamp * FRAME_RATE)] for shot in shots]
    true = np.array([room.render_frame(CAMERA, pose).color for pose in paths])
    write_picture(out / "renders.jpg", np.vstack([np.hstack(x[1::3]) for x in (drawn, true)]))
    drawn = (drawn * (true.mean() / drawn.mean())).clip(0, 255).round().astype(np.uint8)
    return np.mean([cv2.PSNR(*pair) for pair in zip(drawn, true, strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("out/flaws"))
    results = parser.parse_args().results
    room, device = Room(), set_up_device("auto")
    settings = Settings(refinement=Refinement(effort="fast"))
    print_header("Flaw", "Components", "Segments", "Tracked", "Joint ATE", "PSNR")
    for index, (title, case) in enumerate(CASES.items()):
        out, flaws = results / str(index), replace(Flaws(noise=True), **case)
        sources = [out / "recordings" / str(robot) for robot in (0, 1)]
        for source in sources:
            if not source.exists():
                write_recording(source, room, CAMERA, route(int(source.name), FRAMES), flaws)
        report = run(sources, out, settings, holdout=10, overwrite=True)
        scores = evaluate(out, device)
        print_row(
            title, scores.components, report.segments, f"{scores.tracked:.1%}",
            f"{scores.trajectory.ate_cm:.2f} cm", f"{true_psnr(out, room, device):.1f} dB",
        )  # fmt: skip
