"""Training data: extraction, preparation, checks and augmentation."""
