"""Sources of frames, with a class for each format."""
