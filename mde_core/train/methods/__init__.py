"""The losses of each training method."""
