"""Joint refinement of the Gaussians and all keyframe poses by the rendering loss."""
