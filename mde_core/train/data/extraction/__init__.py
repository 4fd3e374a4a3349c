"""Unlabelled training frames from video."""
