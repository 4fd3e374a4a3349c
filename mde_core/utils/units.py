"""Lengths are metres everywhere inside: write `3 * MM`, and report `length / MM`."""

MM = 1e-3
NANOSECONDS = 10**9  # In a second. ROS's stamps count these.
