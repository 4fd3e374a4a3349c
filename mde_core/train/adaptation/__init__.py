"""`mde adapt`: labels a scope's own video, trains on it, and checks the result."""
