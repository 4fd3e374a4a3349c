"""The one path from a frame to its outcome and outputs, live and offline."""
