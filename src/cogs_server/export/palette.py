"""The colours that tell robots apart, alike in the report, the viewer and RViz."""

import colorsys

_GOLDEN = 0.618  # steps of this round the hue circle keep any number of colours apart


def robot_color(index: int) -> tuple[float, float, float]:
    """Return RGB in 0..1."""
    return colorsys.hsv_to_rgb((0.58 - index * _GOLDEN) % 1, 0.8, 0.9)


def css_color(index: int) -> str:
    return "#" + bytes(round(255 * part) for part in robot_color(index)).hex()
