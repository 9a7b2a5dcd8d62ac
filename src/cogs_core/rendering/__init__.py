"""Differentiable rasterisers for anchored Gaussians. `optimisation.compute` chooses among them."""
