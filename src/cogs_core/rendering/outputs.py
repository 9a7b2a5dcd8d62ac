"""What a render returns."""

from dataclasses import dataclass

from torch import Tensor

# The layout of `Rendering.planes`. Only the rasterisers need it.
RGB = slice(0, 3)
DEPTH = 3
ALPHA = 4
CHANNELS = 5


@dataclass(frozen=True)
class Rendering:
    """A rendered image, or a gradient with respect to one.

    The outputs are views of one tensor, so that autograd passes them on without a copy.
    """

    planes: Tensor  # [CHANNELS, H, W] float32

    @property
    def color(self) -> Tensor:
        """[3, H, W]: RGB over a black background, before any exposure."""
        return self.planes[RGB]

    @property
    def accumulated_depth(self) -> Tensor:
        """[H, W]: metres along the optical axis, weighted like colour, so scaled by `alpha`."""
        return self.planes[DEPTH]

    @property
    def alpha(self) -> Tensor:
        """[H, W]: accumulated opacity, 0 where nothing is drawn."""
        return self.planes[ALPHA]

    def expected_depth(self, min_alpha: float = 1e-6) -> Tensor:
        """Return the surface's depth [H, W] in metres. Below `min_alpha` it fades to 0."""
        return self.accumulated_depth / self.alpha.clamp(min=min_alpha)

    def detach(self) -> "Rendering":
        return Rendering(self.planes.detach())
