"""Reading and writing frames, labels, poses and messages."""
