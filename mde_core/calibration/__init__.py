"""A camera's calibration, from a video of a board."""
