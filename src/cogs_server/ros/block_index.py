"""The size and extent of each published block, so that a block is read only when it is needed."""

from itertools import product
from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Float64, Mask
from cogs_core.gaussians import LOG_SCALE, LOGIT_OPACITY, MEAN, Gaussians
from cogs_core.rendering.conventions import EXTENT
from cogs_server.map.components import anchors_of
from cogs_server.map.frame_tree import PublishedComponent
from cogs_server.map.records import Keyframe
from cogs_server.map.store import Store

_SOLID = -2.0  # logit of opacity


class BlockSummary(NamedTuple):
    version: int
    gaussians: int
    solid: int  # of them
    corners: Float64  # [8, 3] of a box around all that is drawn, in metres in the anchor's frame


class IndexedComponent(NamedTuple):
    published: PublishedComponent
    blocks: dict[Keyframe, BlockSummary]  # by anchor


def index_blocks(
    store: Store, published: list[PublishedComponent], before: list[IndexedComponent]
) -> list[IndexedComponent]:
    """Read only the blocks that have changed since `before`, one at a time."""
    known = {anchor: summary for each in before for anchor, summary in each.blocks.items()}
    versions = store.block_versions()

    def summary_of(anchor: Keyframe) -> BlockSummary:
        if anchor in known and known[anchor].version == versions[anchor.id]:
            return known[anchor]
        return _summarise(versions[anchor.id], store.block(anchor).gaussians)

    return [
        IndexedComponent(each, {k: summary_of(k) for k in anchors_of(store, each.component)})
        for each in published
    ]


def is_solid(gaussians: Gaussians) -> Mask:
    """Tell which [N] are opaque enough to make a point of a cloud."""
    return gaussians[:, LOGIT_OPACITY] > _SOLID


def _summarise(version: int, gaussians: Gaussians) -> BlockSummary:
    if not len(gaussians):
        return BlockSummary(version, 0, 0, np.zeros((8, 3)))
    reach = EXTENT * np.exp(gaussians[:, LOG_SCALE].max(axis=1, keepdims=True))
    low, high = (gaussians[:, MEAN] - reach).min(axis=0), (gaussians[:, MEAN] + reach).max(axis=0)
    corners = np.array(list(product(*zip(low, high, strict=True))), float)
    return BlockSummary(version, len(gaussians), int(is_solid(gaussians).sum()), corners)
