"""Decodes the messages that hold a pose by their fields alone, so that no ROS is needed."""

from typing import Any

from mde_core.geometry.pose import StampedPose
from mde_core.io.messages import fields
from mde_core.utils.units import NANOSECONDS

POSE_TYPES = (fields.POSE, fields.POSE_WITH_COVARIANCE, fields.ODOMETRY, fields.TRANSFORM)
POSE_TYPE_NAMES = "PoseStamped, PoseWithCovarianceStamped, Odometry or TransformStamped"


def decode_pose(message: Any) -> StampedPose:
    """Read a message of any of `POSE_TYPES`. A covariance is not used."""
    if hasattr(message, "transform"):
        position, rotation = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        position, rotation = pose.position, pose.orientation
    header = message.header
    return StampedPose(
        (header.stamp.sec * NANOSECONDS + header.stamp.nanosec) / NANOSECONDS,
        (position.x, position.y, position.z),
        (rotation.x, rotation.y, rotation.z, rotation.w),
        header.frame_id,
        getattr(message, "child_frame_id", ""),
    )
