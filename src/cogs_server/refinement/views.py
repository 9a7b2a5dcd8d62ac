"""Keyframes as refinement sees them: without what moved, and with a guess at missing depth."""

from dataclasses import replace

import torch

from cogs_core.alignment.intruders import enlarge
from cogs_core.mapping.view import View
from cogs_server.model import Keyframe, odometry
from cogs_server.refinement.stereo import guess_depth
from cogs_server.store import Store
from cogs_server.surfaces import Surfaces

_LEVEL, _WITNESSES = 1, 3  # keyframes before and after


def load_view(store: Store, surfaces: Surfaces, device: torch.device, keyframe: Keyframe) -> View:
    frame = store.images(keyframe.id)
    view = View.of(frame, keyframe.lens, device, enlarge(surfaces.intruders(keyframe), frame.depth))
    others = [each for each in surfaces.around(keyframe, _WITNESSES) if each != keyframe]
    witnesses = [(surfaces.full(each).levels[_LEVEL], odometry(each, keyframe)) for each in others]
    guess = guess_depth(surfaces.full(keyframe).levels[_LEVEL], witnesses)
    return replace(view, guessed_depth=torch.from_numpy(guess).to(device))
