"""A patient's airway from a CT segmentation or a mesh: its wall, centre line and ray casting."""
