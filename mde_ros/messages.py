"""Fields into rclpy's messages."""

from collections.abc import Callable
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import (
    Point,
    Pose,
    PoseStamped,
    PoseWithCovariance,
    PoseWithCovarianceStamped,
    Quaternion,
)
from sensor_msgs.msg import (
    CameraInfo,
    CompressedImage,
    Image,
    PointCloud2,
    PointField,
    RegionOfInterest,
)
from std_msgs.msg import Header

from mde_core.io.messages import fields
from mde_core.io.messages.fields import Fields
from mde_core.utils.arrays import Array
from mde_core.utils.units import NANOSECONDS

CLASSES = {
    fields.IMAGE: Image,
    fields.COMPRESSED_IMAGE: CompressedImage,
    fields.CAMERA_INFO: CameraInfo,
    fields.CLOUD: PointCloud2,
    fields.POSE: PoseStamped,
    fields.POSE_WITH_COVARIANCE: PoseWithCovarianceStamped,
    fields.DIAGNOSTICS: DiagnosticArray,
}
# The class of each nested message, by the name of its field.
NESTED: dict[str, Callable[..., Any]] = {
    "header": Header,
    "stamp": Time,
    "roi": RegionOfInterest,
    "fields": PointField,
    "pose": lambda **values: (PoseWithCovariance if "covariance" in values else Pose)(**values),
    "position": Point,
    "orientation": Quaternion,
    "status": DiagnosticStatus,
    "values": KeyValue,
}


def to_message(header: Header, content: Fields) -> Any:
    """Content with a header of its own keeps it."""
    return _build(CLASSES[content.type], {"header": header} | content.values)


def stamp_in(header: Header) -> fields.Header:
    """Return a header as `mde_core` takes it."""
    stamp = int(header.stamp.sec * NANOSECONDS + header.stamp.nanosec)
    return fields.Header(stamp, stamp, header.frame_id)


def stamp_of(message: Any) -> int:
    return stamp_in(message.header).stamp


def seconds_of(message: Any) -> float:
    return stamp_of(message) / NANOSECONDS


def depth_pixels(message: Image) -> Array:
    """A writable view of the pixels of a 32FC1 message from `to_message`."""
    return np.frombuffer(message.data, np.float32).reshape(message.height, message.width)


def _build(kind: Callable[..., Any], values: dict[str, Any]) -> Any:
    message = kind(**{name: _value(name, each) for name, each in values.items() if name != "data"})
    if "data" in values:
        # Assigning to `data` would copy twice, or check each byte.
        message.data.frombytes(values["data"].data)
    return message


def _value(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return _build(NESTED[name], value)
    if isinstance(value, list):
        return [_value(name, each) for each in value]
    return bytes([value]) if name == "level" else value
