"""Networks and the card that describes a model file."""
