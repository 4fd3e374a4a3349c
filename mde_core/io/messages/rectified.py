"""Rectified topics. Their CameraInfo's K and D describe the raw images, and only P these."""

import re

RECTIFIED_LEAF = re.compile(r"image_rect|(?<![a-z])rect(ified)?(?![a-z])")


def is_rectified(topic: str) -> bool:
    """Whether an image topic is named like `image_rect_color` or `rect/image`, on any transport."""
    name = re.sub(r"/compressed(depth)?$", "", topic.lower())
    parent, leaf = f"/{name}".split("/")[-2:]
    return bool(RECTIFIED_LEAF.search(leaf)) or (parent == "rect" and "raw" not in leaf)
