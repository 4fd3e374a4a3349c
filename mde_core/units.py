"""Lengths are metres everywhere inside: write `3 * MM`, and report `length / MM`."""

MM = 1e-3
