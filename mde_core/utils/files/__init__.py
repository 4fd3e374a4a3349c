"""Text, images and folders on disk, whatever they are about."""
