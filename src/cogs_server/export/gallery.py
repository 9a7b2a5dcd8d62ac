"""A few keyframes as the map shows them before refinement and after it."""

from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Bytes
from cogs_core.geometry.lens import Lens
from cogs_core.optimisation.images import render_view
from cogs_core.optimisation.scene import Scene
from cogs_server.map.records import Keyframe
from cogs_server.map.store import Store

_MOST, _EVERY = 6, 6  # keyframes that are shown, and that one of them stands for at least


class Comparison(NamedTuple):
    keyframe: Keyframe
    before: Bytes | None  # RGB, like the others
    after: Bytes
    photo: Bytes


class Gallery:
    def __init__(self) -> None:
        self._before: dict[Keyframe, Bytes] = {}

    def note_fusion(self, scene: Scene, anchors: list[Keyframe], added: int) -> None:
        """Render some of the keyframes that were just added, which are the last anchors."""
        for index in _spread(len(anchors), added):
            self._before.setdefault(anchors[index], _render(scene, anchors, index))
        while len(self._before) > _MOST:  # thins out the one nearest to the one before it
            chosen = sorted(self._before, key=lambda each: each.id)
            del self._before[chosen[1 + int(np.diff([each.id for each in chosen]).argmin())]]

    def compare(self, store: Store, scene: Scene, anchors: list[Keyframe]) -> list[Comparison]:
        chosen = [i for i, each in enumerate(anchors) if each in self._before]
        if not self._before:  # an earlier run fused the map
            chosen = _spread(len(anchors), len(anchors))
        return [
            Comparison(
                anchors[i], self._before.get(anchors[i]), _render(scene, anchors, i),
                store.images(anchors[i].id).color,
            )
            for i in chosen
        ]  # fmt: skip


def _spread(anchors: int, last: int) -> list[int]:
    """Choose a few of the last anchors."""
    count = min(-(-last // _EVERY), _MOST)
    return [int(anchors - last * (i + 0.5) / count) for i in range(count)]


def _render(scene: Scene, anchors: list[Keyframe], index: int) -> Bytes:
    pose, lens = scene.world_from_anchors[index], Lens.of(anchors[index].lens.pinhole)
    return render_view(scene, pose, lens, scene.exposures[index])[0]
