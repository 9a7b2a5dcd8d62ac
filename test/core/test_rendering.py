import numpy as np
import pytest
import torch

import reference
from cogs_core.devices import CPU, set_up_device
from cogs_core.errors import InputError
from cogs_core.gaussians import (
    COLOR,
    COLUMNS,
    LOG_SCALE,
    LOGIT_OPACITY,
    MEAN,
    ROTATION,
    transform_gaussians,
)
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.kernels.threads import in_parallel, use_threads
from cogs_core.optimisation.compute.cpu import CpuBackEnd
from cogs_core.optimisation.compute.self_check import check_back_end
from cogs_core.rendering import cpu
from cogs_core.rendering.cpu import splats as splat_layout
from cogs_core.rendering.outputs import Rendering
from cogs_server.refinement.pose_optimiser import twist_gradients

CAMERA = Camera(75, 50, 60.0, 64.0, 35.2, 26.1)


def renderer(back_end):
    """Return a function like `reference.render`, with tensors on the CPU."""

    def draw(gaussians, anchors, world_from_anchors, world_from_camera, camera):
        given = gaussians, anchors, torch.linalg.inv(world_from_camera) @ world_from_anchors
        image = back_end.render(*(each.to(back_end.device) for each in given), camera)
        return Rendering(image.planes.cpu())

    return draw


render = renderer(CpuBackEnd(CPU))


def random_scene(seed, count=150, opacity=(-6, 9)):
    """Gaussians of all shapes on three anchors; some are out of view or behind the camera."""
    rng = np.random.default_rng(seed)
    gaussians = np.empty((count, COLUMNS), np.float32)
    gaussians[:, MEAN] = rng.uniform([-1.8, -1.2, -0.5], [1.8, 1.2, 3.5], (count, 3))
    gaussians[:, LOG_SCALE] = rng.uniform(-5, -1, (count, 3))
    gaussians[:, ROTATION] = rng.normal(size=(count, 4))
    gaussians[:, LOGIT_OPACITY] = rng.uniform(*opacity, count)
    gaussians[:, COLOR] = rng.random((count, 3))
    anchors = rng.integers(3, size=count, dtype=np.int32)
    frames = poses.from_twist(rng.normal(size=6)) @ poses.from_twist(rng.normal(0, 0.1, (4, 6)))
    return [torch.from_numpy(x) for x in (gaussians, anchors, frames[:3], frames[3])]


def image_and_gradients(draw, scene, camera):
    gaussians, anchors, anchor_poses, view = (x.clone() for x in scene)
    leaves = [x.requires_grad_() for x in (gaussians, anchor_poses, view)]
    image = draw(gaussians, anchors, anchor_poses, view, camera).planes
    weights = torch.randn(image.shape, generator=torch.Generator().manual_seed(0))
    d_gaussians, d_anchors, d_view = torch.autograd.grad((image * weights).sum(), leaves)
    return image.detach(), [*d_gaussians.T, d_anchors[:, :3], d_view[:3]]


def assert_same_as_reference(draw, scene, camera):
    image, gradients = image_and_gradients(draw, scene, camera)
    expected, expected_gradients = image_and_gradients(reference.render, scene, camera)
    # Rounding can put a rare contribution on the other side of a threshold.
    assert ((image - expected).abs() > 2e-4).float().mean() < 2e-3
    assert (image - expected).abs().max() < 0.03
    for found, wanted in zip(gradients, expected_gradients, strict=True):
        assert wanted.norm() > 0
        assert (found - wanted).norm() < 5e-3 * wanted.norm()


@pytest.mark.parametrize(
    ("seed", "width", "height"), [(0, 75, 50), (1, 64, 32), (2, 33, 97), (3, 5, 3)]
)
def test_images_and_gradients_match_the_reference(seed, width, height):
    camera = Camera(width, height, 0.8 * width, 0.85 * width, 0.47 * width, 0.52 * height)
    assert_same_as_reference(render, random_scene(seed), camera)


def test_pixels_end_where_gsplat_ends_them():
    scene = random_scene(4, count=300, opacity=(3, 12))
    scene[0][:, LOG_SCALE] = scene[0][:, LOG_SCALE] / 4 - 1
    assert render(*scene, CAMERA).alpha.median() > 0.999
    assert_same_as_reference(render, scene, CAMERA)


@pytest.mark.parametrize(
    "part", [MEAN, LOG_SCALE, ROTATION, LOGIT_OPACITY, COLOR, "anchors", "view"]
)
def test_gradients_match_finite_differences(part):
    scene = random_scene(5, count=12, opacity=(-1, 0))
    gaussians = scene[0]
    gaussians[:, LOG_SCALE] = gaussians[:, LOG_SCALE] / 4 + 2.4  # too wide for a cut-off to show
    gaussians[:, MEAN] *= 0.3
    gaussians[:, 2] = 3 + 0.5 * torch.arange(12)  # and never swapping in depth
    generator = torch.Generator().manual_seed(1)
    weights = torch.rand(5, CAMERA.height, CAMERA.width, generator=generator, dtype=torch.float64)
    index = {"anchors": 2, "view": 3}[part] if isinstance(part, str) else 0
    direction = torch.zeros_like(scene[index])
    where = np.s_[..., :3, :] if index else np.s_[:, part]
    direction[where] = torch.randn(direction[where].shape, generator=generator).to(direction)
    direction *= 0.2 if index else 1

    def loss(step):
        moved = [x + step * direction if i == index else x for i, x in enumerate(scene)]
        return (render(*moved, CAMERA).planes * weights).sum()

    step = torch.zeros((), requires_grad=True)
    (slope,) = torch.autograd.grad(loss(step), step)
    assert slope.item() == pytest.approx((loss(3e-3) - loss(-3e-3)).item() / 6e-3, rel=0.02)


def test_twist_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    frames, weights = poses.from_twist(rng.normal(size=(4, 6))), rng.normal(size=(3, 4, 4))
    direction = rng.normal(size=(4, 6))  # of three anchors and the camera

    def relative(step):
        moved = frames @ poses.from_twist(step * direction)
        return poses.invert(moved[3]) @ moved[:3]

    slope = np.vdot(np.vstack(twist_gradients(relative(0), weights)), direction)
    assert slope == pytest.approx(np.vdot(weights, relative(1e-6) - relative(-1e-6)) / 2e-6)


def test_projection_matches_gsplat():
    scene = gaussians, anchors, anchor_poses, view = random_scene(6, count=1001)
    splats = np.empty((len(gaussians), splat_layout.SPLAT_SIZE), np.float32)
    relative = (torch.linalg.inv(view) @ anchor_poses).float().numpy()
    optics = (*CAMERA.intrinsics, float(CAMERA.width), float(CAMERA.height))
    in_parallel(cpu.project, gaussians.numpy(), anchors.numpy(), relative, optics, splats)
    centres, depths, conics = reference.gsplat_projection(gaussians.double(), *scene[1:], CAMERA)
    ahead = depths.numpy() > 0.1
    np.testing.assert_allclose(splats[ahead, :2], centres[ahead] - 0.5, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(splats[ahead, 2:5], conics[ahead], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(splats[:, splat_layout.SPLAT_DEPTH], depths, atol=1e-5)


@pytest.fixture(params=["cpu", "cuda"])
def render_on_each(request):
    return renderer(CpuBackEnd(CPU) if request.param == "cpu" else request.getfixturevalue("cuda"))


def test_the_cuda_back_end_matches_the_reference(cuda):
    assert_same_as_reference(renderer(cuda), random_scene(7), CAMERA)


def test_the_self_check_passes_a_sound_back_end_and_names_a_wrong_result(cuda, monkeypatch):
    check_back_end(cuda)
    monkeypatch.setattr(cuda, "_adam_step", lambda *_: None)
    with pytest.raises(RuntimeError, match="Adam step differs"):
        check_back_end(cuda)


def test_outputs_hold_what_their_names_say(render_on_each):
    gaussian, pose = torch.zeros(1, COLUMNS), torch.eye(4)
    gaussian[0, MEAN], gaussian[0, ROTATION] = torch.tensor([0, 0, 2]), 1
    gaussian[0, LOG_SCALE], gaussian[0, COLOR] = -3, torch.tensor([0.2, 0.4, 0.8])
    camera = Camera(17, 9, 20, 20, 8, 4)
    image = render_on_each(gaussian, torch.zeros(1, dtype=torch.int32), pose[None], pose, camera)
    assert image.color[:, 4, 8].tolist() == pytest.approx([0.1, 0.2, 0.4], rel=1e-3)
    planes = image.alpha, image.accumulated_depth, image.expected_depth()
    assert [plane[4, 8].item() for plane in planes] == pytest.approx([0.5, 1, 2], rel=1e-3)
    assert [plane[0, 0].item() for plane in planes] == [0, 0, 0]


def test_further_columns_change_neither_the_image_nor_the_gradients(render_on_each):
    gaussians, *rest = random_scene(8, count=30)
    wide = torch.cat([gaussians, torch.rand(len(gaussians), 9)], dim=1)
    image, gradients = image_and_gradients(render_on_each, [gaussians, *rest], CAMERA)
    gradients[COLUMNS:COLUMNS] = [torch.zeros(len(gaussians))] * 9
    found = image_and_gradients(render_on_each, [wide, *rest], CAMERA)
    torch.testing.assert_close(found, (image, gradients))


def test_rows_that_lack_columns_are_refused():
    gaussians, *rest = random_scene(8)
    with pytest.raises(ValueError, match="columns"):
        render(gaussians[:, :-1], *rest, CAMERA)


def test_restating_gaussians_in_another_frame_keeps_the_picture():
    gaussians, anchors, anchor_poses, view = random_scene(9)
    anchors[:] = 0
    in_world = torch.from_numpy(transform_gaussians(anchor_poses[0].numpy(), gaussians.numpy()))
    image = render(in_world, anchors, torch.eye(4).double()[None], view, CAMERA)
    anchored = render(gaussians, anchors, anchor_poses, view, CAMERA)
    assert (image.planes - anchored.planes).abs().mean() < 1e-5


def test_the_thread_count_does_not_change_the_result():
    results = []
    for count in (1, 5):
        use_threads(count)
        results.append(image_and_gradients(render, random_scene(10), CAMERA))
    use_threads()
    torch.testing.assert_close(*results, rtol=1e-6, atol=1e-4)


def test_an_empty_map_is_black(render_on_each):
    image, gradients = image_and_gradients(render_on_each, random_scene(0, count=0), CAMERA)
    assert image.shape == (5, 50, 75)
    assert not image.any()
    assert not gradients[-1].any()


def test_without_a_gpu_auto_says_why_and_cuda_is_refused(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with caplog.at_level("INFO"):
        assert set_up_device("auto").type == "cpu"
    assert "no GPU" in caplog.text
    with pytest.raises(InputError, match="--device cpu"):
        set_up_device("cuda")
