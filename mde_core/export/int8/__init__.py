"""Turns a network into int8, fitted to the fp32 one on the user's frames."""
