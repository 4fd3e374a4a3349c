"""The names and types of the node's topics, and how a rectified topic is known by its name.

The K and D in a rectified topic's CameraInfo describe the raw images. Only P describes its own.
"""

import re

from mde_core.io.messages import fields

NAMESPACE = "/endoscope"
DEPTH, UNCERTAINTY, STATUS, TRUTH = "depth", "depth/uncertainty", "depth/status", "truth/depth"
INSTRUMENT_MASK = "instrument_mask"
TYPES = {
    DEPTH: fields.IMAGE,
    "depth/camera_info": fields.CAMERA_INFO,
    UNCERTAINTY: fields.IMAGE,
    INSTRUMENT_MASK: fields.IMAGE,
    "points": fields.CLOUD,
    "rect/image": fields.IMAGE,
    "rect/depth": fields.IMAGE,
    "rect/camera_info": fields.CAMERA_INFO,
    "depth/preview": fields.IMAGE,
    STATUS: fields.DIAGNOSTICS,
}
TRUE_POSE = "truth/pose"
TF, TF_STATIC = "/tf", "/tf_static"
CT_FRAME = "ct"  # LPS, in metres.
CT_POSE, CT_STATUS = "localization/pose", "localization/status"
CT_PATH, CT_AIRWAY, CT_VIEW = "localization/path", "localization/airway", "localization/view"
GEOMETRY = ("points", "rect/image", "rect/depth", "rect/camera_info")  # These need a calibration.
RECTIFIED = re.compile(r"image_?rect|(?<![a-z])(?<!no[nt]_)(rect|rectified|undistorted)(?![a-z])")


def is_rectified(topic: str) -> bool:
    """Whether an image topic is named like `image_rect_color` or `rect/image`, on any transport."""
    name = re.sub(r"/compressed(depth)?$", "", topic.lower())
    parent, leaf = f"/{name}".split("/")[-2:]
    return bool(RECTIFIED.search(leaf) or (RECTIFIED.search(parent) and "raw" not in leaf))
