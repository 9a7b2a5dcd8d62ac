"""Constants that both rasterisers share. The blending rules are those of gsplat 1.5.3."""

NEAR_PLANE = 0.1  # metres; nearer Gaussians are not drawn
BLUR = 0.3  # pixels squared, added to each projected covariance
FRUSTUM_MARGIN = 0.15  # of the image size; past it, the projection's Jacobian stops changing
MIN_ALPHA = 1 / 255  # a fainter contribution is skipped
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4  # a pixel ends before the Gaussian that would take it below this
EXTENT = 3.33  # standard deviations at which an opaque Gaussian falls to MIN_ALPHA
