"""Finds the scope in the patient's CT, and the depth's scale with it, from the video alone."""
