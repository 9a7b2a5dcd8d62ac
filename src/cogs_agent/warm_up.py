"""Loading the agent's kernels before its camera's first frame."""

import numpy as np
import torch

from cogs_agent.agent import Agent
from cogs_core.calibration.edges import score_edges
from cogs_core.frame import Frame
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.registration.pyramid import ImagePair
from cogs_core.settings import Settings


def load_kernels(device: torch.device) -> None:
    """Map a tiled wall, so that the first real frames do not wait for the compiler."""
    # Large enough to be halved before tracking, which takes a kernel of its own.
    camera = Camera(480, 360, 300, 300, 240, 180)
    agent = Agent("wall", Lens.of(camera), Settings(), device)
    tiles = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    color, depth = tiles.repeat(60, axis=0).repeat(60, axis=1), np.ones((360, 480), np.float32)
    for number in range(3):
        agent.track(number, Frame(number / 30, np.roll(color, number, axis=1), depth, 0.01))
    agent.finish()
    depth[120:240, 180:300] = 0.8  # the calibration check's kernel needs a depth edge
    score_edges(ImagePair.of(Frame(0.0, color, depth), camera), np.zeros(2))
