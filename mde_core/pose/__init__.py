"""The camera's poses, as a robot or a tracker gives them."""
