"""Fitting Gaussians to keyframes. Robots do it for a submap and the server for the whole map."""
