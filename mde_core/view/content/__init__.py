"""The content area: the part of a frame that the scope's optics fill."""
