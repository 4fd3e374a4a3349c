"""Cameras, lenses, warps, poses and trajectories."""
