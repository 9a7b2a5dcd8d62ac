"""The map: keyframes, constraints, pose estimates and Gaussians, and their store."""
