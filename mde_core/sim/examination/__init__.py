"""A whole simulated examination, of a patient who is not quite the CT."""
