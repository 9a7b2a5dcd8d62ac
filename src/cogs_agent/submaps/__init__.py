"""Selecting keyframes, and building Gaussian submaps from them."""
