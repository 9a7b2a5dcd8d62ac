from dataclasses import replace

import numpy as np
import pytest
import torch

import simulated
from cogs_core.gaussians import ATTRIBUTES, COLUMNS, MEAN
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.optimisation.adam import GaussianAdam, RowAdam
from cogs_core.optimisation.compute.cpu import CpuBackEnd
from cogs_core.optimisation.exposure import expose
from cogs_core.optimisation.loss import autograd_loss
from cogs_core.optimisation.optimiser import Optimiser
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.seeding import replace_coarse, seed, unexplained
from cogs_core.optimisation.view import View
from cogs_core.optimisation.visibility import classify_visibility
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement
from cogs_tools.simulator import OVERVIEW
from simulated import CAMERA, CPU, LENS

NEUTRAL = torch.zeros(6)


@pytest.fixture(params=["cpu", "cuda"])
def back_end(request):
    return CpuBackEnd(CPU) if request.param == "cpu" else request.getfixturevalue("cuda")


def view_from(pose):
    return View.of(simulated.room().render_frame(CAMERA, pose), LENS, CPU)


def seeded(view):
    scene = Scene(CPU)
    scene.add_keyframes(OVERVIEW[None], NEUTRAL[None])
    scene.add_gaussians({0: seed(view, NEUTRAL, view.visible, 3)})
    return scene


def psnr(scene, view):
    drawn = expose(scene.draw(OVERVIEW, CAMERA).color, scene.exposures[0])
    return -10 * (drawn - view.color / 255).square().mean().log10()


@pytest.mark.parametrize(("width", "height", "shift"), [(64, 48, (0, 0)), (45, 37, (7, 3))])
def test_the_loss_kernel_matches_autograd(back_end, width, height, shift):
    torch.manual_seed(width)
    color = (300 * torch.rand(3, height, width)).clamp(max=255).byte()
    depth = (4 * torch.rand(height, width) - 1).clamp(min=0)
    measured = (x.to(back_end.device) for x in (color, depth, torch.rand(height, width) > 0.1))
    view = View(Camera(width, height, 50, 50, 20, 20), *measured)
    image = Rendering(1.2 * torch.rand(5, height, width).to(back_end.device))
    given = image, 0.1 * torch.randn(6).to(back_end.device), view, Refinement(), shift
    losses = back_end.loss(*given), autograd_loss(*given)
    for found, wanted in zip(
        *((x.value, x.d_image.planes, x.d_exposure) for x in losses), strict=True
    ):
        assert (found - wanted).abs().max() < 1e-4 * wanted.abs().max()


def test_row_adam_is_torch_adam_for_each_row(back_end):
    torch.manual_seed(0)
    table = torch.randn(5, 3)
    rows, table = [row.clone().requires_grad_() for row in table], table.to(back_end.device)
    ours, theirs = RowAdam(table), torch.optim.Adam(rows, 0.01, (0.9, 0.99), 1e-15)
    for _ in range(20):
        chosen, gradients = torch.randperm(5)[:3], torch.randn(3, 3)
        step = (x.to(back_end.device) for x in (chosen, gradients, torch.full([3], 0.01)))
        back_end.adam_step(ours, table, *step)
        theirs.zero_grad()
        for row, gradient in zip(chosen, gradients, strict=True):
            rows[row].grad = gradient
        theirs.step()
    torch.testing.assert_close(table.cpu(), torch.stack(rows))


@pytest.mark.parametrize("columns", [COLUMNS, 15, 16, 17, 18, 23, 24, 25, 59])
def test_the_adam_kernel_matches_plain_torch_at_any_width(back_end, columns):
    torch.manual_seed(1)
    device = back_end.device
    start, rates = torch.randn(40, columns).to(device), 0.01 + torch.rand(columns).to(device) / 10
    upper = np.linspace(1, 2, columns)
    tables = start.clone(), start.clone()
    fused, plain = (GaussianAdam(start, -upper[::-1], upper, decay=1e-6) for _ in tables)
    for _ in range(20):
        rows, gradients = (
            torch.randperm(39)[:35].to(device),
            1e-6 * torch.randn(35, columns).to(device),
        )
        back_end.adam_step(fused, tables[0], rows, gradients, rates)
        plain.step(tables[1], rows, gradients, rates)
    torch.testing.assert_close(*tables, atol=1e-3, rtol=0)
    torch.testing.assert_close(fused.first, plain.first, atol=1e-9, rtol=1e-2)
    torch.testing.assert_close(fused.second, plain.second, atol=0, rtol=1e-2)
    assert (tables[0] != start)[:-1].all()
    assert (tables[0] == start)[-1].all()


def test_the_adam_kernel_refuses_rates_of_another_width():
    table, bound = torch.zeros(1, COLUMNS + 9), np.ones(COLUMNS + 9)
    adam, rows = GaussianAdam(table, -bound, bound, decay=0), torch.tensor([0])
    with pytest.raises(ValueError, match="columns"):
        CpuBackEnd(CPU).adam_step(adam, table, rows, torch.ones_like(table), torch.ones(COLUMNS))


def test_every_column_belongs_to_one_attribute():
    assert [i for at in ATTRIBUTES.values() for i in range(at.start, at.stop)] == [*range(COLUMNS)]


def test_seeds_explain_their_view_and_steps_sharpen_it():
    view = view_from(OVERVIEW)
    scene = seeded(view)
    assert unexplained(scene.draw(OVERVIEW, CAMERA), view).float().mean() < 0.1
    before, optimiser = psnr(scene, view), Optimiser(scene, Refinement(), np.random.default_rng(0))
    for _ in range(40):
        optimiser.descend(0, optimiser.gradient(0, view, OVERVIEW)[0], 1.0)
    assert psnr(scene, view) > before + 4


@pytest.mark.parametrize("first_known_column", [100, CAMERA.width])
def test_pixels_without_depth_are_covered_too(first_known_column):
    view = view_from(OVERVIEW)
    view.depth[:, :first_known_column] = 0
    assert seeded(view).draw(OVERVIEW, CAMERA).alpha.min() > 0.5


def test_a_closer_view_replaces_coarse_gaussians():
    scene = seeded(view_from(OVERVIEW))
    for metres, least, most in (0.1, 0, 0.01), (1.0, 0.05, 0.5):
        pose = OVERVIEW @ poses.from_twist(np.array([0, 0, 0, 0, 0, metres]))
        count = len(scene.in_world())
        replace_coarse(scene, view_from(pose), pose)
        assert least <= 1 - len(scene.in_world()) / count < most


def test_a_gaussian_floats_only_where_the_camera_saw_past_it():
    view = view_from(OVERVIEW)
    scene = seeded(view)
    scene.gaussians[1000, MEAN] *= 0.5
    scene.gaussians[2000, MEAN] *= 2
    seen = classify_visibility(scene, view, OVERVIEW)
    assert seen.floating.tolist() == [1000]
    assert len(seen.on_surface) == len(scene.anchors) - 2
    assert (
        len(classify_visibility(scene, replace(view, depth=0 * view.depth), OVERVIEW).floating) == 0
    )


def test_culling_drops_hidden_clusters_and_keeps_the_image():
    view = view_from(OVERVIEW)
    scene = seeded(view)
    (block,), count = scene.by_anchor(), len(scene.anchors)
    hidden = block.copy()
    hidden[:, MEAN] *= 3
    behind = OVERVIEW @ poses.from_twist(np.array([0, np.pi, 0, 0, 0, 0]))
    scene.add_keyframes(behind[None], NEUTRAL[None])
    scene.add_gaussians({1: block, 0: hidden})
    assert len(scene.visible(OVERVIEW, CAMERA, view.occlusion_depth)[0]) < 1.1 * count

    through_slats = simulated.room().render_frame(CAMERA, OVERVIEW)
    through_slats.depth[:, ::4] = 0
    assert (
        len(scene.visible(OVERVIEW, CAMERA, View.of(through_slats, LENS, CPU).occlusion_depth)[0])
        > 1.9 * count
    )

    aside = OVERVIEW @ poses.from_twist(np.array([0.2, 0.5, 0.1, 0.1, 0, 0.3]))
    assert len(scene.visible(aside, CAMERA)[0]) < 1.5 * count
    relative = torch.from_numpy(poses.invert(aside) @ scene.world_from_anchors)
    everything = scene.back_end.render(scene.gaussians, scene.anchors, relative, CAMERA)
    torch.testing.assert_close(scene.draw(aside, CAMERA).planes, everything.planes)


def test_gaussians_stay_with_their_anchors_as_rows_come_and_go():
    rng, scene, held = np.random.default_rng(0), Scene(CPU), {}
    scene.add_keyframes(np.tile(np.eye(4), (4, 1, 1)), torch.zeros(4, 6))
    for _ in range(30):
        anchor, block = int(rng.integers(4)), rng.random((rng.integers(90), COLUMNS), np.float32)
        scene.add_gaussians({anchor: block})
        held |= {tuple(row[MEAN]): anchor for row in block}
        chosen = torch.from_numpy(rng.random(len(scene.anchors)) < 0.2)
        for mean in scene.gaussians[chosen, MEAN].numpy():
            held.pop(tuple(mean), None)
        if rng.random() < 0.5:
            scene.drop(chosen.nonzero()[:, 0])
        else:
            scene.keep((~chosen).nonzero()[:, 0])
    blocks = enumerate(scene.by_anchor())
    assert {tuple(row[MEAN]): anchor for anchor, block in blocks for row in block} == held
