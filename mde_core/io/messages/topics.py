"""The names and types of the node's topics."""

from mde_core.io.messages import fields

NAMESPACE = "/endoscope"
DEPTH, UNCERTAINTY, STATUS, TRUTH = "depth", "depth/uncertainty", "depth/status", "truth/depth"
TYPES = {
    DEPTH: fields.IMAGE,
    "depth/camera_info": fields.CAMERA_INFO,
    UNCERTAINTY: fields.IMAGE,
    "points": fields.CLOUD,
    "rect/image": fields.IMAGE,
    "rect/depth": fields.IMAGE,
    "rect/camera_info": fields.CAMERA_INFO,
    "depth/preview": fields.IMAGE,
    STATUS: fields.DIAGNOSTICS,
}
GEOMETRY = ("points", "rect/image", "rect/depth", "rect/camera_info")  # These need a calibration.
