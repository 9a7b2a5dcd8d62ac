import av
import cv2
import numpy as np
import pytest
import torch
import trimesh
import yaml
from gsplat.exporter import export_splats
from plyfile import PlyData

from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_core.geometry import poses
from cogs_tools.api import load
from cogs_tools.simulator import route
from command import cogs
from simulated import CAMERA, FRAMES, frames


@pytest.fixture(scope="module")
def map_(result):
    return load(result)


@pytest.fixture(scope="module")
def room_from_world(map_):
    return route(0, FRAMES)[0] @ poses.invert(map_.trajectory("a")[1][0])


@pytest.fixture
def export(result, tmp_path):
    def write(form, name, *options):
        assert cogs("export", result, form, "--out", tmp_path / name, *options) is None
        return tmp_path / name

    return write


def by_gsplat(map_, form):
    g = torch.from_numpy(map_.gaussians)
    harmonics, rotations = (
        (g[:, None, COLOR] - 0.5) / 0.28209479,
        torch.nn.functional.normalize(g[:, ROTATION]),
    )
    return export_splats(
        g[:, MEAN],
        g[:, LOG_SCALE],
        rotations,
        g[:, LOGIT_OPACITY],
        harmonics,
        harmonics[:, :0],
        form,
    )


def test_the_ply_has_the_fields_and_values_that_gsplat_writes(export, map_, tmp_path):
    (tmp_path / "theirs.ply").write_bytes(by_gsplat(map_, "ply"))
    ours, theirs = (
        PlyData.read(path)["vertex"].data
        for path in (export("ply", "m.ply"), tmp_path / "theirs.ply")
    )
    assert len(theirs.dtype.names) == 14
    for name in theirs.dtype.names:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5)


def test_the_splat_file_has_the_rows_that_gsplat_writes(export, map_):
    tables = []
    for data in export("splat", "m.splat").read_bytes(), by_gsplat(map_, "splat"):
        rows = np.frombuffer(data, np.uint8).reshape(-1, 32)
        table = np.hstack([rows[:, :24].copy().view("<f4"), rows[:, 24:]])
        tables.append(table[np.lexsort(table[:, :3].T)])
    np.testing.assert_allclose(tables[0][:, :6], tables[1][:, :6], rtol=1e-5)
    np.testing.assert_allclose(tables[0][:, 6:], tables[1][:, 6:], atol=1)


def assert_shows_the_room(points, colors, room_from_world):
    """Compare with a photograph of the sofa."""
    seen = poses.transform(poses.invert(route(0, FRAMES)[45]) @ room_from_world, points)
    inside = CAMERA.sees(seen)
    u, v = np.rint(CAMERA.project(seen[inside])).astype(int)
    on_surface = abs(frames(0)[45].depth[v, u] - seen[inside, 2]) < 0.03
    assert on_surface.mean() > 0.6
    assert np.median(abs(frames(0)[45].color[v, u] - colors[inside])[on_surface]) < 6


def test_the_point_cloud_lies_on_the_room(export, room_from_world):
    cloud = PlyData.read(export("points", "m.ply"))["vertex"]
    table = np.column_stack([cloud[name] for name in ("x", "y", "z", "red", "green", "blue")])
    assert_shows_the_room(table[:, :3], table[:, 3:], room_from_world)


def test_the_mesh_lies_on_the_room(export, room_from_world):
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    mesh = open3d.io.read_triangle_mesh(export("mesh", "m.ply"))
    assert 25 < mesh.get_surface_area() < 90
    assert_shows_the_room(
        np.asarray(mesh.vertices), 255 * np.asarray(mesh.vertex_colors), room_from_world
    )


@pytest.mark.parametrize("sees_floor", [True, False])
def test_a_glb_is_upright_and_linear(export, map_, room_from_world, monkeypatch, sees_floor):
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    if not sees_floor:
        monkeypatch.setattr("cogs_tools.maps.find_floor", lambda *_: None)
    coarse = "--resolution", 0.08
    plain = open3d.io.read_triangle_mesh(export("mesh", "m.ply", *coarse))
    glb = trimesh.load_mesh(export("mesh", "m.glb", *coarse), process=False)
    points = np.asarray(plain.vertices)
    heights = poses.transform(room_from_world, points)[:, 2] if sees_floor else points @ map_.up
    assert map_.up @ room_from_world[2, :3] > np.cos(np.radians(10))
    # Open3D's vertices come in no fixed order.
    np.testing.assert_allclose(np.sort(glb.vertices[:, 1]), np.sort(heights), atol=0.03)
    linear = np.median(glb.visual.vertex_colors[:, :3], axis=0) / 255
    expected = np.median(np.asarray(plain.vertex_colors), axis=0) ** 2.2
    np.testing.assert_allclose(linear, expected, atol=0.02)


def test_the_occupancy_map_read_as_nav2_reads_it(export, room_from_world):
    path = export("occupancy", "map.yaml")
    file = yaml.safe_load(path.read_text())
    occupancy = 1 - cv2.imread(path.with_name(file["image"]), cv2.IMREAD_UNCHANGED)[::-1] / 255
    floor_from_room = poses.from_tum(np.array(file["floor_from_world"])) @ poses.invert(
        room_from_world
    )
    np.testing.assert_allclose(floor_from_room[2], [0, 0, 1, 0], atol=0.02)

    def state(x, y):
        position = poses.transform(floor_from_room, np.array([x, y, 0]))[:2]
        column, row = ((position - file["origin"][:2]) / file["resolution"]).astype(int)
        value = occupancy[row, column]
        return (
            "occupied"
            if value > file["occupied_thresh"]
            else "free"
            if value < file["free_thresh"]
            else "unknown"
        )

    sofa, table, floor = (0, 1.4), (0, 0.55), (-1.2, -0.3)
    assert [state(*sofa), state(*table), state(*floor)] == ["occupied", "occupied", "free"]
    assert ((occupancy > file["free_thresh"]) & (occupancy < file["occupied_thresh"])).any()


def test_the_colmap_points_project_onto_their_images(export):
    folder = export("colmap", "set")
    _, model, _, _, *intrinsics = (folder / "sparse/0/cameras.txt").read_text().split()
    fx, fy, cx, cy = map(float, intrinsics)
    assert (model, cx, cy) == ("PINHOLE", CAMERA.width / 2, CAMERA.height / 2)
    points = np.loadtxt(folder / "sparse/0/points3D.txt")
    for line in (folder / "sparse/0/images.txt").read_text().splitlines()[::10]:
        _, qw, qx, qy, qz, tx, ty, tz, _, name = line.split()
        seen = poses.transform(
            poses.from_tum(np.array([tx, ty, tz, qx, qy, qz, qw], float)), points[:, 1:4]
        )
        inside = CAMERA.sees(seen)
        u, v = (seen[inside, :2] / seen[inside, 2:] * [fx, fy] + [cx, cy]).astype(int).T
        photo = cv2.imread(folder / "images" / name, cv2.IMREAD_COLOR_RGB)
        assert np.median(abs(photo[v, u] - points[inside, 4:7])) < 8


def test_the_video_flies_through_the_room(export):
    with av.open(export("video", "m.mp4", "--seconds", 1)) as file:
        pictures = [each.to_ndarray(format="rgb24") for each in file.decode(video=0)]
    assert len(pictures) == pytest.approx(30, abs=1)
    assert min(each.std() for each in pictures) > 20
    assert cv2.PSNR(pictures[0], pictures[10]) < 20


def test_an_export_replaces_nothing_unasked(result, tmp_path):
    (tmp_path / "map.pgm").write_text("mine")
    assert "--overwrite" in cogs("export", result, "occupancy", "--out", tmp_path / "map.yaml")
    assert "ends in .splat" in cogs(
        "export", result, "splat", "--out", tmp_path / "map.pgm", "--overwrite"
    )
    assert "component 3" in cogs(
        "export", result, "ply", "--out", tmp_path / "m.ply", "--component", 3
    )
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("map.pgm", "mine")]
