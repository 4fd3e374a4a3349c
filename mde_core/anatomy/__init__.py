"""A patient's airway wall, from a CT segmentation or a mesh."""
