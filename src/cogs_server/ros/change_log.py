"""The revision at which each keyframe and block last changed.

Only the last change of each is kept, so the changes since revision 0 are a snapshot.
"""

import secrets
from dataclasses import dataclass, field
from itertools import compress, takewhile
from typing import Literal

import numpy as np

from cogs_core.gaussians import COLUMNS
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_server.map.map_copy import ComponentFrame, KeyframeState, keyframe_states
from cogs_server.map.records import Constraint, Keyframe
from cogs_server.ros.block_index import BlockSummary, IndexedComponent

PAGE_BYTES = 2 << 20  # a larger block makes a page of its own
_ITEM_BYTES = 200  # about what a keyframe's state takes
_TOLERANCE = 1e-4, 2e-5  # metres and radians by which a pose may be off before it is sent again

_Item = tuple[Literal["keyframe", "block"], int]  # with a keyframe's id


@dataclass
class Page:
    """The changes after revision `since`, up to `revision`."""

    since: int
    revision: int
    keyframes: list[KeyframeState] = field(default_factory=list)
    anchors: list[Keyframe] = field(default_factory=list)  # of the blocks that changed
    removed_keyframes: list[int] = field(default_factory=list)
    removed_blocks: list[int] = field(default_factory=list)


class ChangeLog:
    def __init__(self) -> None:
        self.epoch, self.revision = secrets.token_hex(8), 0
        self.components: list[ComponentFrame] = []
        self._keyframes: dict[int, KeyframeState] = {}
        self._blocks: dict[int, tuple[Keyframe, BlockSummary]] = {}
        self._changed_at: dict[_Item, int] = {}  # in rising order of revision

    def record(self, components: list[IndexedComponent], loops: list[Constraint]) -> None:
        """Note how the map differs from what was recorded before."""
        published = [each.published for each in components]
        self._record_frames(
            [ComponentFrame(p.component.id, p.frame, p.frame_from_world) for p in published]
        )
        self._record_keyframes(
            {k: s for p in published for k, s in keyframe_states(p.component, loops).items()}
        )
        self._record_blocks({k.id: (k, s) for each in components for k, s in each.blocks.items()})

    def page(self, since: int) -> Page:
        """Return the oldest changes after a revision, as many as fit in `PAGE_BYTES`."""
        newer = takewhile(lambda change: change[1] > since, reversed(self._changed_at.items()))
        page, size = Page(since, self.revision), 0
        for (kind, key), revision in reversed(list(newer)):
            block = self._blocks.get(key) if kind == "block" else None
            cost = _ITEM_BYTES + (4 * COLUMNS * block[1].gaussians if block else 0)
            if size and size + cost > PAGE_BYTES:
                page.revision = revision - 1
                break
            size += cost
            if block:
                page.anchors.append(block[0])
            elif kind == "block":
                page.removed_blocks.append(key)
            elif key in self._keyframes:
                page.keyframes.append(self._keyframes[key])
            else:
                page.removed_keyframes.append(key)
        return page

    def _record_frames(self, frames: list[ComponentFrame]) -> None:
        pairs = zip(frames, self.components, strict=False)
        if frames != self.components or any(
            _moved([(new.frame_from_world, old.frame_from_world) for new, old in pairs])
        ):
            self.components, self.revision = frames, self.revision + 1

    def _record_keyframes(self, states: dict[int, KeyframeState]) -> None:
        before = self._keyframes
        same = [key for key, state in states.items() if state == before.get(key)]
        moved = _moved([(states[k].world_from_camera, before[k].world_from_camera) for k in same])
        kept = set(same) - set(compress(same, moved))
        # The recorded pose stays, so that small moves add up.
        self._keyframes = states | {key: before[key] for key in kept}
        for key in sorted((states.keys() | before.keys()) - kept):
            self._note(("keyframe", key))

    def _record_blocks(self, blocks: dict[int, tuple[Keyframe, BlockSummary]]) -> None:
        before, self._blocks = self._blocks, blocks
        kept = {k for k in blocks.keys() & before if blocks[k][1].version == before[k][1].version}
        for key in sorted((blocks.keys() | before.keys()) - kept):
            self._note(("block", key))

    def _note(self, item: _Item) -> None:
        self.revision += 1
        self._changed_at.pop(item, None)
        self._changed_at[item] = self.revision


def _moved(pairs: list[tuple[Pose, Pose]]) -> list[bool]:
    if not pairs:
        return []
    distances, angles = poses.distance_and_angle(*np.swapaxes(pairs, 0, 1))
    return list((distances > _TOLERANCE[0]) | (angles > _TOLERANCE[1]))
