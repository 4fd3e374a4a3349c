"""CUT (Park et al., 2020): gives renders the look of real frames."""
