"""Poses, cameras and lenses."""
