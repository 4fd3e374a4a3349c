"""Helpers that know nothing of endoscopes: errors, units, files and processes."""
