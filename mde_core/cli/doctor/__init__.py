"""Examines an installation. It must import with nothing but Python itself."""
