"""Training and adaptation. Inference never imports this package."""
