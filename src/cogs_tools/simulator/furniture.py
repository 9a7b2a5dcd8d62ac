"""Pieces of furniture, in metres. Each stands on its origin, faces +y and has z up."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from cogs_core.arrays import Array
from cogs_tools.simulator import paints
from cogs_tools.simulator.paints import CREAM, Paint
from cogs_tools.simulator.shapes import Solid, ball, box, drape, leaf, panel, pillow, placed, turned

BULB_HEIGHT = 1.5
WHITE = partial(paints.plain, np.array([0.96, 0.95, 0.92]))
CHARCOAL = partial(paints.plain, np.array([0.2, 0.18, 0.17]))


class Workshop:
    """Makes matching furniture from a palette [N, 3] of sRGB colours; no two pieces are alike."""

    def __init__(self, rng: Generator, palette: Array) -> None:
        self.rng, self.palette = rng, palette
        self.timber = partial(paints.wood, np.array([0.6, 0.42, 0.28]) ** rng.uniform(0.7, 1.3))

    def sofa(self) -> Solid:
        width, seats = self.rng.uniform(1.6, 1.9), self.rng.integers(2, 4)
        cloth, seat = partial(paints.plain, self.palette[0]), width / seats
        solid = box((0, 0, 0.23), (width + 0.1, 0.84, 0.18), cloth, 0.03)
        solid += box((0, -0.35, 0.5), (width + 0.1, 0.16, 0.6), cloth, 0.05)
        for x in (np.arange(seats) + 0.5) * seat - width / 2:
            solid += box((x, 0.1, 0.39), (seat, 0.72, 0.16), cloth, 0.06)
            back = box((0, 0, 0), (seat, 0.2, 0.46), cloth, 0.08)
            solid += placed(back, (x, -0.2, 0.68), tilt=10)
        for side, color in (-1, self.palette[1]), (1, self.palette[2]):
            solid += box((side * (width / 2 + 0.08), 0, 0.39), (0.18, 0.88, 0.5), cloth, 0.07)
            front = pillow(0.38, partial(paints.sprigs, CREAM, self.palette[:4]))
            rear = pillow(0.46, partial(paints.plain, color))
            solid += placed(rear, (side * (width / 2 - 0.22), 0.02, 0.68), side * 20, 18)
            solid += placed(front, (side * (width / 2 - 0.46), 0.12, 0.63), side * 8, 28)
        return solid + self._legs(width / 2, 0.35, 0.15)

    def coffee_table(self) -> Solid:
        width = self.rng.uniform(0.9, 1.15)
        solid = box((0, 0, 0.38), (width, 0.52, 0.04), self.timber, 0.015)
        for level in range(2):
            book = box((0, 0, 0.015), (0.25, 0.18, 0.03), partial(paints.spine, self._color()))
            solid += placed(book, (0.28, 0, 0.4 + 0.03 * level), self.rng.uniform(-30, 30))
        bowl = turned([(0, 0.015), (0.12, 0.06), (0.13, 0.06), (0.06, 0)], WHITE, smooth=True)
        for yaw in 0, 120, 240:
            fruit = ball(0.04, partial(paints.plain, np.array([0.95, 0.45 + yaw / 900, 0.15])))
            bowl += placed(placed(fruit, (0.047, 0, 0.025)), (0, 0, 0), yaw)
        solid += placed(bowl, (-0.25, 0.04, 0.4)) + placed(self.vase(0.2), (0.02, -0.1, 0.4))
        return solid + self._legs(width / 2 - 0.08, 0.19, 0.37)

    def bookshelf(self) -> Solid:
        half, pitch = self.rng.uniform(0.55, 0.75), self.rng.uniform(0.34, 0.39)
        top = 5 * pitch + 0.08
        solid = box((0, -0.14, top / 2), (2 * half, 0.02, top), self.timber)
        for x in -half, half:
            solid += box((x, 0, top / 2), (0.035, 0.32, top), self.timber)
        for level, z in enumerate(0.07 + pitch * np.arange(6)):
            solid += box((0, 0, z - 0.015), (2 * half, 0.3, 0.03), self.timber)
            x, gap = 0.03 - half, self.rng.uniform(-half, half - 0.35)
            solid += placed(self.vase(self.rng.uniform(0.18, 0.28)), (gap + 0.2, 0.03, z))
            while level < 5 and x < half - 0.09:
                size = self.rng.uniform((0.03, 0.18, 0.19), (0.065, 0.24, 0.3))
                if not gap < x < gap + 0.33:
                    cover = partial(paints.spine, self._color() ** self.rng.uniform(0.5, 1.4))
                    solid += box((x + size[0] / 2, 0, z + size[2] / 2), size, cover)
                x += size[0] + 0.003
        return solid

    def sideboard(self) -> Solid:
        width = self.rng.uniform(1.1, 1.5)
        solid = box((0, 0, 0.47), (width, 0.36, 0.56), self.timber, 0.015)
        for x in width * np.array([-0.32, 0, 0.32]):
            door = partial(paints.plain, 0.7 * self._color() + 0.3 * CREAM)
            solid += box((x, 0.18, 0.47), (0.3 * width, 0.02, 0.48), door)
            solid += placed(ball(0.018, CHARCOAL), (x, 0.2, 0.6))
        solid += placed(self.vase(0.34), (0.35 * width, 0, 0.75))
        solid += placed(ball(0.11, partial(paints.abstract, self.palette)), (0.1 * width, 0, 0.75))
        solid += placed(self.plant(0.4), (-0.33 * width, 0.02, 0.75))
        return solid + self._legs(width / 2 - 0.1, 0.12, 0.2)

    def lamp(self) -> Solid:
        stand = [(0.012, BULB_HEIGHT), (0.012, 0.04), (0.15, 0.025), (0.15, 0)]
        linen = partial(paints.plain, np.array([1.0, 0.91, 0.7]))
        (shade,) = turned([(0.14, BULB_HEIGHT + 0.15), (0.22, BULB_HEIGHT - 0.15)], linen)
        return [*turned(stand, CHARCOAL), replace(shade, glows=True)]

    def plant(self, height: float) -> Solid:
        pot = [(0.12, 0.24), (0.125, 0.27), (0.14, 0.27), (0.139, 0.26), (0.1, 0)]
        solid = turned(height * np.array(pot), self._glaze())
        solid += turned(height * np.array([(0, 0.25), (0.125, 0.25)]), CHARCOAL)
        for index, rise in enumerate(np.linspace(0, 1, 30)):
            green = np.array([0.3, 0.54, 0.28]) ** self.rng.uniform(0.75, 1.3)
            blade = leaf(height * (0.38 + 0.42 * rise), partial(paints.wood, green))
            yaw = 137.5 * index + self.rng.uniform(-25, 25)
            solid += placed(blade, (0, 0, 0.24 * height), yaw, 62 + 36 * rise)
        return solid

    def vase(self, height: float) -> Solid:
        neck, belly, waist = self.rng.uniform((0.07, 0.24, 0.3), (0.15, 0.36, 0.55))
        outline = [(1.3 * neck, 1), (neck, 0.82), (belly, waist), (0.6 * belly, 0)]
        return turned(height * np.array(outline), self._glaze(), smooth=True)

    def rug(self) -> Solid:
        size = self.rng.uniform(2.4, 2.9), self.rng.uniform(1.6, 1.9), 0.012
        return box((0, 0, 0.006), size, partial(paints.kilim, self.palette))

    def pouf(self) -> Solid:
        outline = [(0, 0.34), (0.19, 0.33), (0.24, 0.26), (0.24, 0.08), (0.2, 0)]
        return turned(outline, partial(paints.wood, self.palette[2]), smooth=True)

    def painting(self, width: float, height: float) -> Solid:
        """Return a framed painting, centred on the origin."""
        frame = self.timber if self.rng.random() < 0.5 else CHARCOAL
        canvas = panel((0, 0.015, 0), width, height, partial(paints.abstract, self.palette))
        return [canvas, *_frame(width, height, 0.025, frame)]

    def window(self, width: float, height: float) -> Solid:
        """Return a curtained window, centred on the origin. Its view is painted on the glass."""
        view = replace(panel((0, 0.005, 0), width, height, paints.landscape), glows=True)
        solid = [view, *_frame(width, height, 0.06, WHITE)]
        solid += box((0, 0.02, height * self.rng.uniform(0.1, 0.3)), (width, 0.025, 0.035), WHITE)
        for x in np.linspace(-width / 2, width / 2, self.rng.integers(3, 5))[1:-1]:
            solid += box((x, 0.02, 0), (0.04, 0.03, height), WHITE)
        cloth, rail = partial(paints.plain, 0.6 * self.palette[1] + 0.4 * CREAM), height / 2 + 0.15
        for side in -1, 1:
            solid += placed(drape(0.36, 2.1, cloth), (side * (width / 2 + 0.16), 0.1, rail - 0.01))
        return solid + box((0, 0.1, rail), (width + 0.8, 0.025, 0.025), CHARCOAL)

    def _color(self) -> Array:
        return np.asarray(self.rng.choice(self.palette))

    def _glaze(self) -> Paint:
        return partial(paints.plain, CREAM + self.rng.choice([0.1, 1]) * (self._color() - CREAM))

    def _legs(self, x: float, y: float, height: float) -> Solid:
        leg = turned([(0.026, height), (0.014, 0)], self.timber)
        return [placed(leg, (i * x, j * y, 0))[0] for i in (-1, 1) for j in (-1, 1)]


def _frame(width: float, height: float, bar: float, paint: Paint) -> Solid:
    solid = []
    for side in -0.5, 0.5:
        solid += box((side * width, 0.02, 0), (bar, 0.04, height - bar), paint)
        solid += box((0, 0.02, side * height), (width + bar, 0.04, bar), paint)
    return solid
