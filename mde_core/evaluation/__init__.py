"""Scores of depth, with the truth or without it, and the report."""
