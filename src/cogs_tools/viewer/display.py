"""The page. Each block is a scene node at its keyframe's pose, so only changes are sent."""

import threading
from html import escape
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from cogs_core.arrays import Float64
from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION, Gaussians
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_server.export.palette import css_color, robot_color
from cogs_server.map.map_copy import KeyframeState, MapCopy
from cogs_tools.extras import require
from cogs_tools.viewer.lines import LINE_LAYERS, Color, Lines, line_batches

_ROOT = "/map"
_LUMA = np.array([0.3, 0.59, 0.11])
_TOLERANCE = 1e-5  # of a coordinate or a quaternion's part; a smaller change is not sent


class _Splats(NamedTuple):
    node: Any
    gaussians: Gaussians
    tint: Color | None


class Viewer:
    def __init__(self, host: str, port: int) -> None:
        self._drawing = threading.RLock()  # the page's controls call back from other threads
        self._shown: tuple[MapCopy, int, dict[int, Float64] | None] | None = None
        self._splats: dict[int, _Splats] = {}  # by keyframe id
        self._lines: dict[str, tuple[Any, Lines]] = {}
        self._is_aimed = False
        self.server = require("viser", "view").ViserServer(host, port, "Co-GS SLAM", verbose=False)
        self.url = f"http://{host}:{self.server.get_port()}"
        self._root = self.server.scene.add_frame(_ROOT, show_axes=False)
        gui = self.server.gui
        gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        self._status = gui.add_text("Map", "", multiline=True, disabled=True)
        for name in "Gaussians", *LINE_LAYERS:
            self._add_layer(name)
        self._by_robot = gui.add_checkbox("Colour by robot", False)
        self._by_robot.on_update(lambda _: self._draw())
        self._legend = gui.add_html("")

    def show(
        self, copy: MapCopy, component: int = 0, paths: dict[int, Float64] | None = None
    ) -> None:
        """Show a component in its frame, with z up. `paths` has positions [N, 3] by segment."""
        with self._drawing:
            if self._shown is None or copy is not self._shown[0]:
                self._shown = copy, component, paths
                self._draw()

    def wait(self, reason: str) -> None:
        self._status.value = f"Waiting. {reason}"

    def _add_layer(self, name: str) -> None:
        frame = self.server.scene.add_frame(f"{_ROOT}/{name}", show_axes=False)
        box = self.server.gui.add_checkbox(name, True)
        box.on_update(lambda _: setattr(frame, "visible", box.value))

    def _draw(self) -> None:
        with self._drawing:
            if self._shown is None:
                return
            copy, component, paths = self._shown
            keyframes = copy.keyframes_of(component)
            robots = sorted({each.robot for each in keyframes.values()})
            colors = {robot: robot_color(index) for index, robot in enumerate(robots)}
            if keyframes:
                frame_from_world = copy.components[component].frame_from_world
                _move(self._root, frame_from_world)
                self._aim(frame_from_world @ keyframes[min(keyframes)].world_from_camera)
            self._draw_blocks(copy, keyframes, colors if self._by_robot.value else {})
            self._draw_lines(dict(line_batches(keyframes, paths or {}, colors)))
            self._describe(keyframes, robots, component)

    def _aim(self, frame_from_camera: Pose) -> None:
        """Start a little behind the first camera, where the map looks as it was seen."""
        if not self._is_aimed:
            camera, self._is_aimed = self.server.initial_camera, True
            points = poses.transform(frame_from_camera, np.array([[0, 0, -0.3], [0, 0, 2]]))
            camera.position, camera.look_at = points

    def _draw_blocks(
        self, copy: MapCopy, keyframes: dict[int, KeyframeState], tints: dict[str, Color]
    ) -> None:
        blocks = {
            key: block.gaussians
            for key, block in copy.blocks.items()
            if key in keyframes and len(block.gaussians)
        }
        for key in self._splats.keys() - blocks:
            self._splats.pop(key).node.remove()
        for key, gaussians in blocks.items():
            drawn, tint = self._splats.get(key), tints.get(keyframes[key].robot)
            if drawn is None or drawn.gaussians is not gaussians or drawn.tint != tint:
                node = self._add_splats(keyframes[key], gaussians, tint)
                self._splats[key] = _Splats(node, gaussians, tint)
            else:
                _move(drawn.node, keyframes[key].world_from_camera)

    def _add_splats(self, anchor: KeyframeState, gaussians: Gaussians, tint: Color | None) -> Any:
        colors = gaussians[:, COLOR].clip(0, 1)
        if tint:
            colors = np.outer(0.35 + 0.65 * colors @ _LUMA, tint)
        axes = Rotation.from_quat(gaussians[:, ROTATION], scalar_first=True).as_matrix()
        axes *= np.exp(gaussians[:, None, LOG_SCALE])
        return self.server.scene.add_gaussian_splats(
            f"{_ROOT}/Gaussians/{anchor.id}", gaussians[:, MEAN], axes @ axes.mT, colors,
            expit(gaussians[:, LOGIT_OPACITY, None]), **_pose_fields(anchor.world_from_camera),
        )  # fmt: skip

    def _draw_lines(self, batches: dict[str, Lines]) -> None:
        for name in self._lines.keys() - batches:
            self._lines.pop(name)[0].remove()
        for name, lines in batches.items():
            if name not in self._lines or not _look_alike(lines, self._lines[name][1]):
                node = self.server.scene.add_line_segments(
                    f"{_ROOT}/{name}", lines.ends, np.array(lines.color),
                    thickness=1.5, thickness_units="screen",
                )  # fmt: skip
                self._lines[name] = node, lines

    def _describe(
        self, keyframes: dict[int, KeyframeState], robots: list[str], component: int
    ) -> None:
        gaussians = sum(len(each.gaussians) for each in self._splats.values())
        loops = sum(len(each.loops) for each in keyframes.values())
        if keyframes:
            counts = f"{gaussians:,} Gaussians\n{len(keyframes)} keyframes"
            self._status.value = f"{counts}\n{loops} loops"
        else:
            self.wait(f"Component {component} has no keyframes yet.")
        self._legend.content = "".join(
            f'<div style="padding: 0 1em; color: {css_color(index)}">&#9679; {escape(robot)}</div>'
            for index, robot in enumerate(robots)
        )


def _pose_fields(parent_from_node: Pose) -> dict[str, Float64]:
    row = poses.to_tum(parent_from_node)
    return {"position": row[:3], "wxyz": np.roll(row[3:], 1)}


def _move(node: Any, parent_from_node: Pose) -> None:
    for name, value in _pose_fields(parent_from_node).items():
        if abs(getattr(node, name) - value).max() > _TOLERANCE:
            setattr(node, name, value)


def _look_alike(a: Lines, b: Lines) -> bool:
    is_comparable = (a.color, a.ends.shape) == (b.color, b.ends.shape)
    return is_comparable and bool(abs(a.ends - b.ends).max() <= _TOLERANCE)
