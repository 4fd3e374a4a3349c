"""Hand-eye calibration: where the camera sits on a tracked sensor, and how late its video is."""
