"""Procedural textures. Each makes an image [H, W, 3] of sRGB values near 0..1 that never tiles."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from cogs_core.arrays import Array

TEXEL = 0.006  # metres
CREAM = np.array([0.95, 0.91, 0.83])

Size = tuple[int, int]  # rows and columns of texels
Paint = Callable[[Generator, Size], Array]


def plain(color: Array, rng: Generator, size: Size) -> Array:
    shade = 1 + 0.006 * _noise(rng, size, 30, 30) + 0.01 * _noise(rng, size, 3, 3)
    return np.asarray(cv2.merge([shade * channel for channel in color.tolist()]))


def wood(color: Array, rng: Generator, size: Size) -> Array:
    rings = np.sin(4 * _noise(rng, size, 9, 110))
    shade = 1 + 0.035 * rings + 0.03 * _noise(rng, size, 2, 25)
    return np.asarray(plain(color, rng, size) * shade[..., None])


def planks(color: Array, rng: Generator, size: Size) -> Array:
    image = np.empty((*size, 3), np.float32)
    breadth = rng.integers(22, 30)
    for top in range(0, size[0], breadth):
        joints = np.cumsum(rng.integers(90, 260, size[1] // 90)) - 89
        for plank in np.split(image[top : top + breadth], joints[joints < size[1]], axis=1):
            plank[:] = wood(color ** rng.uniform(0.8, 1.25), rng, plank.shape[:2])
            plank[0] *= 0.65
            plank[:, 0] *= 0.65
    return image


def sprigs(ground: Array, inks: Array, rng: Generator, size: Size) -> Array:
    """Scatter leafy twigs in colours `inks` [N, 3], as on wallpaper or printed cloth."""
    image = _canvas(ground, size)
    pitch = min(44, max(size) // 4 + 1)
    for row, column in np.ndindex(size[0] // pitch + 1, size[1] // pitch + 1):
        stem = (np.array([column + row % 2 / 2, row]) + rng.uniform(-0.2, 0.2, 2)) * pitch
        heading, bend, ink = rng.uniform(0, 360), rng.uniform(-14, 14), rng.choice(inks)
        for leaf in range(rng.integers(3, 8)):
            angle, length = heading + 50 * (-1) ** leaf, pitch * rng.uniform(0.18, 0.3)
            _oval(image, stem + 0.55 * length * _towards(angle), length, length / 2.4, angle, ink)
            stem, heading = stem + 0.09 * pitch * _towards(heading), heading + bend
    return _weathered(image, rng)


def kilim(palette: Array, rng: Generator, size: Size) -> Array:
    """Weave nested diamonds of random colours inside a striped border."""
    wool = 0.86 * CREAM
    image = _canvas(wool, size)
    pitch = rng.integers(40, 58)
    diamond = np.array([[0.5, 0], [0, 0.5], [-0.5, 0], [0, -0.5]]) * pitch
    for row, column in np.ndindex(2 * size[0] // pitch + 2, size[1] // pitch + 2):
        centre = np.array([column + row % 2 / 2, row / 2]) * pitch
        for scale in np.sort(rng.uniform(0.1, 0.95, 3))[::-1]:
            ink = rng.choice([wool, *(0.8 * palette[:4] + 0.1 * wool)])
            corners = np.rint(centre + scale * diamond).astype(np.int32)
            cv2.fillConvexPoly(image, corners, (255 * ink).tolist(), cv2.LINE_AA)
    for width, ink in (44, palette[0]), (34, wool), (26, palette[1]), (10, wool):
        cv2.rectangle(image, (0, 0), size[::-1], (255 * ink).tolist(), width)
    return _weathered(image, rng) * (1 + 0.03 * _noise(rng, size, 2, 5))[..., None]


def abstract(palette: Array, rng: Generator, size: Size) -> Array:
    """Compose discs, sectors and arcs inside a pale mount."""
    image = _canvas(0.8 * CREAM + 0.2 * rng.choice(palette), size)
    inks = [CREAM, np.full(3, 0.16), *palette]
    for radius in min(size) * np.geomspace(0.5, 0.04, 24):
        centre = (rng.uniform(0.1, 0.9, 2) * size[::-1]).astype(int).tolist()
        start, sweep = 90 * int(rng.integers(4)), int(rng.choice([90, 180, 180, 360]))
        ink, stroke = (255 * rng.choice(inks)).tolist(), int(rng.choice([-1, -1, -1, 2]))
        cv2.ellipse(image, centre, [int(radius)] * 2, start, 0, sweep, ink, stroke, cv2.LINE_AA)
    cv2.rectangle(image, (0, 0), (size[1] - 1, size[0] - 1), (250, 246, 238), min(size) // 7)
    return _weathered(image, rng)


def spine(color: Array, rng: Generator, size: Size) -> Array:
    image = plain(color, rng, size)
    for top in rng.integers(size[0], size=3):
        image[top : top + rng.integers(1, 6), 1:-1] = CREAM * rng.choice([0.3, 0.9, 1.0])
    return image


def landscape(rng: Generator, size: Size) -> Array:
    """Paint a cloudy sky over wooded hills that fade with distance."""
    down = np.linspace(0, 1, size[0])[:, None]
    haze, forest = np.array([0.95, 0.94, 0.88]), np.array([0.33, 0.52, 0.27])
    sky = haze + (1 - 1.5 * down[..., None]).clip(0) * np.array([-0.5, -0.24, 0.08])
    clouds = (_noise(rng, size, 20, 60) + 0.3 * _noise(rng, size, 7, 14) - 0.4).clip(0, 1)
    image = (255 * (sky + (1 - sky) * clouds[..., None])).clip(0, 255).astype(np.uint8)
    for nearness in 0.3, 0.5, 0.75, 1.0:
        ridge = 0.35 + 0.45 * nearness + 0.04 * _noise(rng, (1, size[1]), 1, 60)
        green = haze + nearness * (forest - haze)
        image[down > ridge] = 255 * green
        for x in rng.integers(size[1], size=12):
            height, foot = nearness * rng.uniform(12, 34), np.array([x, ridge[0, x] * size[0]])
            _oval(image, foot, height / 2, height, 0, green * rng.uniform(0.6, 0.9))
    return _weathered(image, rng)


def _noise(rng: Generator, size: Size, tall: int, wide: int) -> Array:
    """Return smooth noise [H, W] of about unit spread, its blobs `tall` by `wide` texels."""
    coarse = rng.standard_normal((size[0] // tall + 2, size[1] // wide + 2), np.float32)
    return cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC)


def _canvas(color: Array, size: Size) -> Array:
    # OpenCV antialiases its drawing on bytes only.
    return np.tile((255 * color).astype(np.uint8), (*size, 1))


def _weathered(canvas: Array, rng: Generator) -> Array:
    return np.asarray(canvas * plain(np.full(3, 1 / 255), rng, canvas.shape[:2]))


def _towards(degrees: float) -> Array:
    return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def _oval(canvas: Array, centre: Array, long: float, wide: float, turn: float, ink: Array) -> None:
    cv2.ellipse(
        canvas, (centre.tolist(), (long, wide), turn), (255 * ink).tolist(), -1, cv2.LINE_AA
    )
