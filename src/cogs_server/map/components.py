"""Reading a component out of the store: its keyframes, its Gaussians and its frames' poses."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch

from cogs_core.arrays import Array, Float64
from cogs_core.frame import SHORTEST_STEP
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.scene import Scene
from cogs_server.map.numbering import fixed_origins, set_fixed_origins
from cogs_server.map.records import Constraint, Keyframe, PoseEstimate, agreeing, by_segment
from cogs_server.map.store import Store


@dataclass(frozen=True)
class Component:
    id: int  # its origin: the keyframe whose camera frame is the component's frame
    keyframes: list[Keyframe]
    estimates: dict[int, PoseEstimate]

    @property
    def robots(self) -> list[str]:
        return sorted({keyframe.robot for keyframe in self.keyframes})

    def poses_of(self, keyframes: list[Keyframe]) -> Pose:
        """Return the refined `world_from_camera` [K, 4, 4]."""
        return np.array([self.estimates[each.id].refined for each in keyframes]).reshape(-1, 4, 4)

    def inliers(self, loops: list[Constraint]) -> list[Constraint]:
        """Return the loops that lie in the component and agree with it."""
        return agreeing(loops, {key: each.refined for key, each in self.estimates.items()})


@dataclass(frozen=True)
class Track:
    """The tracked frames of one segment, in the component's frame."""

    keyframes: list[Keyframe]
    numbers: Array  # [N], among the session's frames
    stamps: Float64  # [N]
    world_from_cameras: Pose  # [N, 4, 4]

    @property
    def robot(self) -> str:
        return self.keyframes[0].robot

    def velocities(self) -> Float64:
        """Return twists per second [N, 6]: the mean of the steps to and from each frame."""
        path = self.world_from_cameras
        if len(path) < 2:
            return np.zeros((len(path), 6))
        elapsed = np.diff(self.stamps).clip(SHORTEST_STEP)[:, None]
        steps = poses.to_twist(poses.invert(path[:-1]) @ path[1:]) / elapsed
        padded = np.pad(steps, [(1, 1), (0, 0)], "edge")
        return np.asarray((padded[:-1] + padded[1:]) / 2)


def read_components(store: Store) -> list[Component]:
    return group_components(store.keyframes(), store.estimates())


def group_components(
    keyframes: dict[int, Keyframe], estimates: dict[int, PoseEstimate]
) -> list[Component]:
    grouped = defaultdict[int, dict[int, PoseEstimate]](dict)
    for key in sorted(estimates):
        grouped[estimates[key].component][key] = estimates[key]
    return [
        Component(key, [keyframes[k] for k in placed], placed) for key, placed in grouped.items()
    ]


def anchors_of(store: Store, component: Component) -> list[Keyframe]:
    """Return the keyframes whose Gaussians are part of the component's map."""
    fused_into = store.fused_into()
    return [each for each in component.keyframes if fused_into.get(each.id) == component.id]


def read_scene(
    store: Store, component: Component, device: torch.device
) -> tuple[Scene, list[Keyframe]]:
    """Return the component's map, and the keyframes that are its anchors."""
    scene, anchors = Scene(device), anchors_of(store, component)
    if blocks := [store.block(keyframe) for keyframe in anchors]:
        exposures = torch.from_numpy(np.stack([block.exposure for block in blocks]))
        scene.add_keyframes(component.poses_of(anchors), exposures)
        scene.add_gaussians({index: block.gaussians for index, block in enumerate(blocks)})
    return scene, anchors


def read_tracks(store: Store, component: Component) -> list[Track]:
    """Return every frame's pose, corrected by interpolating between the keyframes around it."""
    tracks = []
    for segment, keyframes in by_segment(component.keyframes).items():
        index_of = {keyframe.number: index for index, keyframe in enumerate(keyframes)}
        frames = [frame for frame in store.tracked_frames(segment) if frame.keyframe in index_of]
        numbers = np.array([frame.number for frame in frames], int)
        taken = np.array([keyframe.frame for keyframe in keyframes])
        before = np.searchsorted(taken, numbers, "right") - 1
        after = np.minimum(before + 1, len(keyframes) - 1)
        odometry = np.array([keyframe.segment_from_camera for keyframe in keyframes])
        relative = np.array([frame.keyframe_from_camera for frame in frames]).reshape(-1, 4, 4)
        corrections = component.poses_of(keyframes) @ poses.invert(odometry)
        as_tracked = odometry[[index_of[frame.keyframe] for frame in frames]] @ relative
        early, late = (corrections[end] @ as_tracked for end in (before, after))
        progress = (numbers - taken[before]) / np.maximum(taken[after] - taken[before], 1)
        stamps = np.array([frame.stamp for frame in frames])
        tracks.append(Track(keyframes, numbers, stamps, poses.interpolate(early, late, progress)))
    return tracks


def trajectory_of(robot: str, tracks: list[Track]) -> tuple[Float64, Pose]:
    """Return the stamps [N] and `world_from_camera` [N, 4, 4] of all of a robot's tracks."""
    own = [track for track in tracks if track.robot == robot]
    stamps = np.concatenate([track.stamps for track in own])
    order = stamps.argsort(stable=True)
    return stamps[order], np.concatenate([track.world_from_cameras for track in own])[order]


def numbered_components(store: Store) -> list[tuple[Component, list[Track]]]:
    """Return the components with their tracks, each at the index that is its number."""
    rank = {origin: number for number, origin in enumerate(fixed_origins(store))}

    def order(part: tuple[Component, list[Track]]) -> tuple[int, int, int]:
        component, tracks = part
        frames = sum(len(track.stamps) for track in tracks)
        # Keyframes count before frames, which a parked robot keeps gaining.
        return rank.get(component.id, len(rank)), -len(component.keyframes), -frames

    return sorted(((each, read_tracks(store, each)) for each in read_components(store)), key=order)


def fix_numbers(store: Store) -> None:
    """Keep the present components' numbers and frames, whatever is added later."""
    set_fixed_origins(store, [component.id for component, _ in numbered_components(store)])
