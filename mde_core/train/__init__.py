"""Supervised training. Inference never imports this package."""
