"""Scores that need no true depth: how well depth agrees with its own video, and with a CT."""
