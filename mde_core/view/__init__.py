"""The content area, the model's view of it, and a frame's depth."""
