"""Preparing a camera's stamps and images for tracking."""
