"""Pose logs as trackers and robots write them, and how their rows belong to frames."""
