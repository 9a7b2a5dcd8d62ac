"""A result, loaded to be drawn and exported."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from cogs_core.arrays import Bytes, Float32, Float64
from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.gaussians import Gaussians
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.images import render_view
from cogs_core.registration.dynamic_mask import enlarge
from cogs_core.registration.pyramid import NORMAL, Pyramid
from cogs_server.export.folder import STORE
from cogs_server.map.components import (
    Component,
    Track,
    numbered_components,
    read_scene,
    trajectory_of,
)
from cogs_server.map.floor import find_floor, rough_up
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Keyframe
from cogs_server.map.store import Store

_FLOOR_KEYFRAMES = 60  # at most, in which the floor is sought


def choose_component(store: Store, folder: Path, number: int) -> tuple[Component, list[Track]]:
    parts = numbered_components(store)
    if not 0 <= number < len(parts):
        raise InputError(
            f"{folder} has {len(parts)} components, counted from 0, so there is no "
            f"component {number}. Choose one that it has."
        )
    return parts[number]


class Map:
    """One component of a result; 0 is the top one. All poses are `world_from_camera`."""

    def __init__(self, folder: Path, device: torch.device, component: int = 0) -> None:
        self._path = folder / STORE
        with closing(Store(self._path)) as store:
            self.component, self.tracks = choose_component(store, folder, component)
            self.scene, self.anchors = read_scene(store, self.component, device)
            self.loops = self.component.inliers(store.constraints("loop"))
        self.robots, self.keyframes = self.component.robots, self.component.keyframes
        self.keyframe_poses = self.component.poses_of(self.keyframes)

    @cached_property
    def gaussians(self) -> Gaussians:
        """[N, 14] in the world frame; `cogs_core.gaussians` names the columns."""
        return self.scene.in_world()

    def trajectory(self, robot: str) -> tuple[Float64, Pose]:
        """Return the stamps [N] and poses [N, 4, 4] of a robot's tracked frames."""
        if robot not in self.robots:
            raise InputError(
                f"The map has no robot {robot!r}. Choose from {', '.join(self.robots)}."
            )
        return trajectory_of(robot, self.tracks)

    def render(
        self, world_from_camera: Pose, camera: Camera | None = None
    ) -> tuple[Bytes, Float32]:
        """Return RGB [H, W, 3] and metres [H, W], by default as the first keyframe's camera."""
        pose = np.asarray(world_from_camera, float)
        if pose.shape != (4, 4) or not abs(np.linalg.det(pose) - 1) < 0.01:
            raise InputError("A pose must be a rigid 4x4 matrix, world_from_camera.")
        return render_view(self.scene, pose, Lens.of(camera or self.keyframes[0].lens.pinhole))

    def keyframe_images(self) -> Iterator[tuple[Keyframe, Pose, Frame]]:
        """Yield each keyframe with its undistorted images, without depth where something moved."""
        with closing(Store(self._path)) as store:
            pyramids = PyramidCache(store)
            pyramids.know(store.keyframes())
            for keyframe, pose in zip(self.keyframes, self.keyframe_poses, strict=True):
                frame = store.images(keyframe.id)
                frame.depth[enlarge(pyramids.dynamic_mask(keyframe), frame.depth)] = 0
                yield keyframe, pose, frame

    @property
    def up(self) -> Float64:
        """Roughly which way is up [3], by gravity or else by how the cameras were held."""
        return rough_up(self.keyframes, self.keyframe_poses)

    def level_from_world(self) -> Pose:
        """Return a pose that puts z up: `floor_from_world` if a floor was seen, else by `up`."""
        floor_from_world = self.floor_from_world()
        return poses.levelling(self.up) if floor_from_world is None else floor_from_world

    def floor_from_world(self) -> Pose | None:
        """Return the pose that puts the floor at z = 0 with z up, or None if none was seen."""
        step, points, normals = len(self.keyframes) // _FLOOR_KEYFRAMES + 1, [], []
        with closing(Store(self._path)) as store:
            for keyframe, pose in zip(
                self.keyframes[::step], self.keyframe_poses[::step], strict=True
            ):
                level = Pyramid.of(store.images(keyframe.id), keyframe.lens.pinhole).levels[-1]
                points.append(poses.transform(pose, level.points().reshape(-1, 3)))
                normals.append(
                    level.pixels[..., NORMAL : NORMAL + 3].reshape(-1, 3) @ pose[:3, :3].T
                )
        rows = np.hstack([np.concatenate(points), np.concatenate(normals)])
        rows = rows[np.isfinite(rows).all(axis=1)]
        return find_floor(rows[:, :3], rows[:, 3:], self.up)
