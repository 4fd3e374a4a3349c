"""Metric scale from the camera's known motion."""
