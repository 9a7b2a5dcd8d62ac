"""Repairing a store: damaged rows are removed, and what is missing is derived again.

Descriptors need no step here, since loop detection computes those that are missing. Gaussians
are seeded by fusion, and refinement then returns to every keyframe that a repair touched.
"""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cogs_core.devices import CPU
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.optimisation.images import render_view
from cogs_server.map.components import read_components, read_scene
from cogs_server.map.frame_tree import MAP_FROM_WORLD
from cogs_server.map.numbering import fixed_origins, set_fixed_origins
from cogs_server.map.records import PoseEstimate, odometry
from cogs_server.map.store import Store
from cogs_server.map.store.checksums import FILE_STRUCTURE
from cogs_server.map.store.opening import has_sound_structure, salvage_store

log = logging.getLogger(__name__)

_NAMED = 10  # damaged items, at most
_OUTCOMES = {
    "segments": "Its robot has a made-up name now.",
    "images": "A render takes their place, if the keyframe is in the map.",
    "gaussians": "They are seeded again from its images.",
    "descriptors": "It is computed again.",
    "placements": "It is estimated again.",
}


def open_repaired(path: Path, back_up: Callable[[], Path | None]) -> Store:
    """Check a store whole, and open it to write. Its `repairs` say what was damaged.

    A repair may lose data, so `back_up` is called first. It returns where the copy is, if any.
    """
    backup = None
    if not (is_sound := has_sound_structure(path)):
        backup = back_up()
        salvage_store(path)
    store = Store(path, write=True)
    try:
        if not is_sound:
            _note_damage(store, FILE_STRUCTURE, "The rows that could be read are kept.")
        if (damaged := store.damaged_rows()) and is_sound:
            backup = back_up()
        for row in damaged[:_NAMED]:
            _note_damage(store, row.item, _OUTCOMES.get(row.table, "It is left out."))
        if unnamed := len(damaged[_NAMED:]):
            _note_damage(store, f"{unnamed} more items", "They are treated likewise.")
        with store.transaction():
            store.remove_rows(damaged)
            # These run even if no row is damaged, as a salvaged file may lack any row.
            store.name_lost_segments()
            _remove_keyframes(store, store.lost_keyframes())
            _restore_estimates(store)
            _restore_blocks(store)
            _restore_images(store)
    except BaseException:
        store.close()
        raise
    if backup:
        store.repairs.append(f"The result from before the repair is kept in {backup}.")
    for repair in store.repairs:
        log.warning("%s", repair)
    return store


def _note_damage(store: Store, item: str, outcome: str) -> None:
    store.repairs.append(f"Damage was found in {item}. {outcome} Check the disk.")


def _refine_again(store: Store, keys: set[int]) -> None:
    """Include the covisible keyframes: refining one view alone would spoil the map in theirs."""
    if keys:
        near = {end for pair in store.constraints("pair") if pair.ends & keys for end in pair.ends}
        store.set_progress(dict.fromkeys((keys | near) & store.progress().keys(), 0.0))


def _remove_keyframes(store: Store, lost: set[int]) -> None:
    if not lost:
        return
    _refine_again(store, lost)
    store.remove_keyframes(lost)
    store.repairs.append(f"Keyframes that are left out, with their frames: {len(lost)}.")
    for component in read_components(store):
        if component.id in lost:
            _move_origin(store, component.id, component.estimates)
    set_fixed_origins(store, [each for each in fixed_origins(store) if each not in lost])


def _move_origin(store: Store, old: int, estimates: dict[int, PoseEstimate]) -> None:
    """Give a component the frame of its first keyframe. The live `map` frame does not move."""
    new, fused_into = min(estimates), store.fused_into()
    old_from_new = estimates[new].solved
    new_from_old = poses.invert(old_from_new)
    store.set_estimates(
        {
            key: PoseEstimate(new, new_from_old @ each.solved, new_from_old @ each.refined)
            for key, each in estimates.items()
        }
    )
    for key, keyframe in store.keyframes().items():
        if fused_into.get(key) == old:
            store.set_block(keyframe, new, store.block(keyframe))
    origins = fixed_origins(store)
    if origins[:1] == [old] and (map_from_old := store.note(MAP_FROM_WORLD)):
        store.set_note(MAP_FROM_WORLD, (map_from_old @ old_from_new).tolist())
    set_fixed_origins(store, [new if each == old else each for each in origins])
    store.repairs.append("A component lost its first keyframe, and has the next one's frame now.")


def _restore_estimates(store: Store) -> None:
    """Place mapped keyframes that have no pose, by odometry from the nearest that has one."""
    keyframes, estimates, fused_into = store.keyframes(), store.estimates(), store.fused_into()
    origins = {each.component for each in estimates.values()} | set(fused_into.values())
    restored = {}
    for key in keyframes.keys() - estimates.keys():
        keyframe = keyframes[key]
        placed = [keyframes[k] for k in estimates if keyframes[k].segment == keyframe.segment]
        if key in origins:
            restored[key] = PoseEstimate(key, np.eye(4), np.eye(4))
        elif placed and fused_into.get(key):
            nearest = placed[np.argmin([abs(each.frame - keyframe.frame) for each in placed])]
            known, step = estimates[nearest.id], odometry(nearest, keyframe)
            restored[key] = PoseEstimate(known.component, known.solved @ step, known.refined @ step)
    store.set_estimates(restored)
    _refine_again(store, set(restored))


def _restore_blocks(store: Store) -> None:
    """Give an empty block to mapped keyframes that have none, so that fusion seeds them."""
    keyframes = store.keyframes()
    store.add_empty_blocks(
        keyframes[k] for k in store.progress().keys() - store.fused_into().keys()
    )


def _restore_images(store: Store) -> None:
    """A render keeps a keyframe in the map, and with it its Gaussians, frames and constraints."""
    lost, fused_into = store.keyframes_without_images(), store.fused_into()
    for component in read_components(store):
        if not any(fused_into.get(key) == component.id for key in lost):
            continue
        scene, anchors = read_scene(store, component, CPU)
        for index, keyframe in enumerate(anchors):
            if keyframe.id in lost:
                pose, lens = scene.world_from_anchors[index], Lens.of(keyframe.lens.pinhole)
                store.add_images(keyframe, *render_view(scene, pose, lens, scene.exposures[index]))
    _remove_keyframes(store, store.keyframes_without_images())
