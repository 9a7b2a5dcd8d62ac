"""Keeping a fault in fusing one keyframe from stopping the server, now and at every start."""

import logging
from collections.abc import Callable

from cogs_core.devices import is_gpu_full
from cogs_core.errors import ENVIRONMENT_FAULTS
from cogs_server.map.records import Keyframe
from cogs_server.map.store import Store

log = logging.getLogger(__name__)

Fuse = Callable[[list[Keyframe]], None]  # stores all of its keyframes, or none


def fuse_contained(store: Store, keyframes: list[Keyframe], fuse: Fuse) -> None:
    """Fuse keyframes, and find by bisection any on which that fails.

    Such a keyframe is seeded from its images instead. If that fails too, it keeps its pose, and
    its Gaussians stay in the store but out of the map.
    """
    if _succeeds(fuse, keyframes):
        return
    if half := len(keyframes) // 2:
        fuse_contained(store, keyframes[:half], fuse)
        fuse_contained(store, keyframes[half:], fuse)
        return
    (keyframe,) = keyframes
    block, outcome = store.block(keyframe), "It is seeded from its images."
    store.clear_block(keyframe)
    if not _succeeds(fuse, keyframes):
        store.exclude_from_fusion(keyframe, block)
        outcome = "Its Gaussians are left out."
    item = f"{keyframe.robot}'s keyframe at frame {keyframe.frame}"
    store.repairs.append(f"Fusing {item} failed. {outcome} The log says why.")


def _succeeds(fuse: Fuse, keyframes: list[Keyframe]) -> bool:
    try:
        fuse(keyframes)
    except Exception as error:
        if (
            isinstance(error, ENVIRONMENT_FAULTS)
            or is_gpu_full(error)
            or "CUDA error" in str(error)
        ):
            raise
        if len(keyframes) == 1:
            log.exception("Fusing a keyframe of %s failed", keyframes[0].robot)
        return False
    return True
