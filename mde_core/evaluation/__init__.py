"""Scores against true depth."""
