"""`cogs view`: the map in a browser, redrawn whenever its store changes."""

import os
import sqlite3
import threading
import time
import webbrowser
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from scipy.special import expit

from cogs_core.arrays import Array
from cogs_core.errors import InputError
from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_core.geometry import poses
from cogs_server.export.folder import STORE
from cogs_server.export.palette import css_color, robot_color
from cogs_server.map.store import Store
from cogs_tools.extras import require
from cogs_tools.maps import Map

_LAYERS = "Gaussians", "Trajectories", "Keyframes", "Loops"
_POLL, _BUSY_SHARE = 2.0, 0.1  # seconds, and the share of the time that following may take
_LOOP_COLOR, _LUMA = (1.0, 0.85, 0.1), np.array([0.3, 0.59, 0.11])


def view(result: Path, component: int, host: str, port: int, browser: bool) -> None:
    """Serve until interrupted."""
    Store(result / STORE).close()  # a wrong folder is refused before anything listens
    viewer = Viewer(result, component, host, port)
    print(f"Open {viewer.url} in a browser. Ctrl-C ends this.", flush=True)
    if browser and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        webbrowser.open(viewer.url)
    try:
        while True:
            start = time.monotonic()
            viewer.follow()
            time.sleep(max(_POLL, (time.monotonic() - start) / _BUSY_SHARE))
    except KeyboardInterrupt:
        viewer.server.stop()


class Viewer:
    def __init__(self, result: Path, component: int, host: str, port: int) -> None:
        self._result, self._component, self._drawing = result, component, threading.Lock()
        self._map: Map | None = None
        self._version: object = None
        self.server = require("viser", "view").ViserServer(host, port, "Co-GS SLAM", verbose=False)
        self.url = f"http://{host}:{self.server.get_port()}"
        gui = self.server.gui
        gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        self._status = gui.add_text("Map", "", multiline=True, disabled=True)
        self._layers = {name: self._add_layer(name) for name in _LAYERS}
        self._by_robot = gui.add_checkbox("Colour by robot", False)
        self._by_robot.on_update(lambda _: self._draw_gaussians())
        self._legend = gui.add_html("")

    def follow(self) -> None:
        """Redraw if the store has changed, as a running server's does."""
        try:
            status = (self._result / STORE).stat()
            if (version := (status.st_mtime_ns, status.st_size)) == self._version:
                return
            map_ = Map(self._result, torch.device("cpu"), self._component)
        except (InputError, OSError, KeyError, sqlite3.Error) as error:
            # A server may have no map yet, or be halfway through a merge or a reset.
            self._status.value = f"Waiting. {error}"
            return
        if self._map is None:
            self._aim_at(map_)
        self._map, self._version = map_, version
        self._draw_gaussians()
        self._draw_lines(map_)
        self._describe(map_)

    def _add_layer(self, name: str) -> Any:
        frame = self.server.scene.add_frame(f"/{name}", show_axes=False)
        box = self.server.gui.add_checkbox(name, True)
        box.on_update(lambda _: setattr(frame, "visible", box.value))
        return frame

    def _aim_at(self, map_: Map) -> None:
        """Start a little behind the first camera, where the map looks as it was seen."""
        pose, camera = map_.keyframe_poses[0], self.server.initial_camera
        self.server.scene.set_up_direction(map_.up)
        camera.position, camera.look_at = poses.transform(pose, np.array([[0, 0, -0.3], [0, 0, 2]]))
        camera.up = map_.up

    def _draw_gaussians(self) -> None:
        with self._drawing:
            if self._map is None or not len(gaussians := self._map.gaussians):
                return
            colors = gaussians[:, COLOR].clip(0, 1)
            if self._by_robot.value:
                tints = [
                    robot_color(self._map.robots.index(each.robot)) for each in self._map.anchors
                ]
                owners = np.sort(self._map.scene.anchors.numpy())  # the order of `gaussians`
                colors = np.array(tints)[owners] * (0.35 + 0.65 * colors @ _LUMA)[:, None]
            axes = Rotation.from_quat(gaussians[:, ROTATION], scalar_first=True).as_matrix()
            axes *= np.exp(gaussians[:, None, LOG_SCALE])
            self.server.scene.add_gaussian_splats(
                "/Gaussians/all", gaussians[:, MEAN], axes @ axes.swapaxes(1, 2), colors,
                expit(gaussians[:, LOGIT_OPACITY, None]),
            )  # fmt: skip

    def _draw_lines(self, map_: Map) -> None:
        lines: dict[str, list[tuple[Array, Any]]] = {name: [] for name in _LAYERS[1:]}
        for track in map_.tracks:
            color, path = (
                robot_color(map_.robots.index(track.robot)),
                track.world_from_cameras[:, :3, 3],
            )
            lines["Trajectories"].append((np.stack([path[:-1], path[1:]], axis=1), color))
            for keyframe, pose in zip(
                track.keyframes, map_.component.poses_of(track.keyframes), strict=True
            ):
                lines["Keyframes"].append(
                    (poses.transform(pose, keyframe.lens.pinhole.frustum()), color)
                )
        at = {key: each.refined[:3, 3] for key, each in map_.component.estimates.items()}
        loops = np.reshape([(at[each.source], at[each.target]) for each in map_.loops], (-1, 2, 3))
        lines["Loops"].append((loops, _LOOP_COLOR))
        for name, parts in lines.items():
            ends = np.concatenate([each for each, _ in parts])
            colors = np.concatenate([np.broadcast_to(color, each.shape) for each, color in parts])
            self.server.scene.add_line_segments(
                f"/{name}/all", ends, colors, thickness=1.5, thickness_units="screen"
            )

    def _describe(self, map_: Map) -> None:
        counts = f"{len(map_.gaussians):,} Gaussians\n{len(map_.keyframes)} keyframes"
        self._status.value = f"{counts}\n{len(map_.loops)} loops"
        self._legend.content = "".join(
            f'<div style="padding: 0 1em; color: {css_color(index)}">&#9679; {escape(robot)}</div>'
            for index, robot in enumerate(map_.robots)
        )
