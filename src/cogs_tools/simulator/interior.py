"""The room's layout. The origin is the middle of the floor; x is east, y north and z up."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cogs_core.arrays import Array, Float64
from cogs_tools.simulator import paints
from cogs_tools.simulator.furniture import BULB_HEIGHT, WHITE, Workshop
from cogs_tools.simulator.paints import CREAM
from cogs_tools.simulator.shapes import Solid, box, panel, placed

LENGTH, WIDTH, HEIGHT = 5.0, 4.0, 2.6  # metres along x, y and z

# sRGB. A room takes one cool and two warm colours as its main ones, and the rest as accents.
_COOL = np.array([[52, 112, 122], [66, 88, 132], [104, 136, 108], [122, 152, 176]]) / 255
_WARM = np.array([[228, 170, 66], [204, 104, 70], [222, 156, 140], [158, 68, 68]]) / 255


@dataclass(frozen=True)
class Interior:
    shell: Solid  # floor, ceiling and walls
    contents: Solid
    bulb: Float64  # [3] where the lamp shines
    window: Float64  # [2, 2] lowest and highest (y, z) of the glass in the west wall


def furnish(seed: int) -> Interior:
    """Furnish a room. Whatever is tall stays by the walls, so that the routes are always free."""
    rng = np.random.default_rng(seed)
    # Main colours and the lamp's side go by turns, so that neighbouring seeds never look alike.
    cool, warm = np.roll(_COOL, seed, axis=0), np.roll(_WARM, seed, axis=0)
    palette = np.vstack([cool[:1], warm[:2], cool[1:], warm[2:]]) + rng.uniform(-0.03, 0.03, (8, 3))
    shop, lamp_side = Workshop(rng, palette), -1 if seed % 2 else 1

    # Each wall is dressed in its own frame: x along it, y into the room.
    sofa_x = rng.uniform(-0.2, 0.2)
    lamp_x = sofa_x + 1.42 * lamp_side
    north = placed(shop.sofa(), (sofa_x, 0.5, 0)) + placed(shop.lamp(), (lamp_x, 0.36, 0))
    north += placed(shop.plant(1.35), (sofa_x - 1.5 * lamp_side, 0.55, 0))
    north += _gallery(shop, sofa_x - 1.1, sofa_x + 1.1)
    north += placed(shop.rug(), (sofa_x, 1.6, 0), rng.uniform(-4, 4))
    north += placed(shop.coffee_table(), (sofa_x, 1.45, 0.012), rng.uniform(-8, 8))
    north += placed(shop.pouf(), (sofa_x + 1.2 * lamp_side, rng.uniform(1.2, 1.4), 0.012))

    glass_centre = rng.uniform((0.6, 1.45), (0.8, 1.5))
    glass_size = rng.uniform((1.3, 1.1), (1.6, 1.25))
    west = placed(shop.window(*glass_size), (-glass_centre[0], 0, glass_centre[1]))
    west += placed(shop.sideboard(), (1.22, 0.22, 0)) + _gallery(shop, 0.75, 1.9)

    shelf_x = rng.uniform(0, 0.6)
    east = placed(shop.bookshelf(), (shelf_x, 0.18, 0)) + _gallery(shop, -1.85, shelf_x - 0.9)
    east += placed(shop.plant(1.1), (rng.uniform(-1.5, -1.1), 0.45, 0))

    south = placed(shop.sideboard(), (rng.uniform(0.7, 1.1), 0.22, 0)) + _gallery(shop, -2.0, 2.0)
    south += placed(shop.vase(0.7), (rng.uniform(-1.5, -1.0), 0.3, 0))

    oak = np.array([0.76, 0.59, 0.42]) ** rng.uniform(0.8, 1.4)
    floor = panel((0, 0, 0), LENGTH, WIDTH, partial(paints.planks, oak))
    shell = placed([floor], (0, 0, 0), tilt=90)
    shell += placed([panel((0, 0, 0), LENGTH, WIDTH, WHITE)], (0, 0, HEIGHT), tilt=-90)
    contents = []
    for dressing, foot, yaw, length, tint in (
        (north, (0, WIDTH / 2, 0), 180, LENGTH, palette[4]),
        (west, (-LENGTH / 2, 0, 0), -90, WIDTH, palette[1]),
        (east, (LENGTH / 2, 0, 0), 90, WIDTH, palette[2]),
        (south, (0, -WIDTH / 2, 0), 0, LENGTH, palette[3]),
    ):
        wall = panel((0, 0, HEIGHT / 2), length, HEIGHT, _wallpaper(tint))
        skirting = box((0, 0.01, 0.055), (length, 0.02, 0.11), WHITE)
        shell += placed([wall], foot, yaw)
        contents += placed(dressing + skirting, foot, yaw)
    bulb = np.array([-lamp_x, WIDTH / 2 - 0.36, BULB_HEIGHT])
    return Interior(shell, contents, bulb, glass_centre + np.outer([-0.5, 0.5], glass_size))


def _wallpaper(tint: Array) -> paints.Paint:
    ground = 0.72 * CREAM + 0.21 * tint / tint.max()
    inks = ground + np.outer([0.17, 0.25, 0.33], 0.8 * tint - ground)
    return partial(paints.sprigs, ground, inks)


def _gallery(shop: Workshop, start: float, end: float) -> Solid:
    """Hang paintings of uneven sizes side by side along a stretch of wall."""
    shares = shop.rng.uniform(1, 1.8, max(1, round((end - start) / 0.75)))
    widths = (end - start) * shares / shares.sum()
    solid = []
    for x, width in zip(start + np.cumsum(widths) - widths / 2, widths, strict=True):
        height = min(0.85, width * shop.rng.uniform(0.8, 1.15))
        solid += placed(shop.painting(width - 0.14, height), (x, 0, shop.rng.uniform(1.5, 1.6)))
    return solid
