"""The viewer's trajectories, keyframe frusta and loops, in batches that are sent one by one."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_server.map.map_copy import KeyframeState

Color = tuple[float, float, float]  # RGB in 0..1

LINE_LAYERS = "Trajectories", "Keyframes", "Loops"
_LOOP_COLOR = 1.0, 0.85, 0.1
_BATCH = 256  # lines; a segment that grows changes only its last batch


class Lines(NamedTuple):
    ends: Float64  # [N, 2, 3], metres in the component's frame
    color: Color


def line_batches(
    keyframes: dict[int, KeyframeState], paths: dict[int, Float64], colors: dict[str, Color]
) -> Iterator[tuple[str, Lines]]:
    """Yield each with its name under a layer.

    `paths` has positions [N, 3] by segment. One that it lacks is drawn through its keyframes.
    """
    segments = defaultdict(list)
    for keyframe in sorted(keyframes.values(), key=lambda each: each.number):
        segments[keyframe.segment].append(keyframe)
    at = {key: each.world_from_camera[:3, 3] for key, each in keyframes.items()}
    for segment, own in segments.items():
        path, color = paths.get(segment, np.array([at[k.id] for k in own])), colors[own[0].robot]
        frusta = [poses.transform(k.world_from_camera, k.camera.frustum()) for k in own]
        loops = [(at[k.id], at[other]) for k in own for other in k.loops if other in at]
        layers = (
            Lines(np.stack([path[:-1], path[1:]], axis=1), color),
            Lines(np.concatenate(frusta), color),
            Lines(np.reshape(loops, (-1, 2, 3)), _LOOP_COLOR),
        )
        for layer, (ends, tint) in zip(LINE_LAYERS, layers, strict=True):
            for start in range(0, len(ends), _BATCH):
                yield f"{layer}/{segment}-{start}", Lines(ends[start : start + _BATCH], tint)
