"""One RGB-D exposure."""

from dataclasses import dataclass

from cogs_core.arrays import Bytes, Float32


@dataclass(frozen=True)
class Frame:
    stamp: float  # seconds, of the colour image
    color: Bytes  # [H, W, 3] RGB
    depth: Float32  # [H, W] metres along z, registered to colour; 0 where unknown
