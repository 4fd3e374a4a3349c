"""The fields of ROS messages as plain values, for the node and the bag writer alike."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.geometry.pose import StampedPose
from mde_core.utils.arrays import Array
from mde_core.utils.files.images import encode_image
from mde_core.utils.units import NANOSECONDS

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
CLOUD = "sensor_msgs/msg/PointCloud2"
POSE = "geometry_msgs/msg/PoseStamped"
POSE_WITH_COVARIANCE = "geometry_msgs/msg/PoseWithCovarianceStamped"
ODOMETRY = "nav_msgs/msg/Odometry"
TRANSFORM = "geometry_msgs/msg/TransformStamped"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"
DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
OK, WARN, ERROR = range(3)
DEFAULT_FRAME_ID = "endoscope_optical_frame"
FLOAT32 = 7  # In a PointField.


@dataclass(frozen=True)
class Header:
    """A message's header, with the time at which it was recorded. Times are in nanoseconds."""

    stamp: int
    logged: int  # When the recorder got the frame.
    frame_id: str

    @classmethod
    def at(cls, seconds: float) -> "Header":
        return cls(round(seconds * NANOSECONDS), round(seconds * NANOSECONDS), DEFAULT_FRAME_ID)


class Fields(NamedTuple):
    """The content of one message."""

    type: str
    values: dict[str, Any]  # All but the header. A nested message is a dict.


def header_fields(header: Header) -> dict[str, Any]:
    seconds, nanoseconds = divmod(header.stamp, NANOSECONDS)
    return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": header.frame_id}


def image(pixels: Array) -> Fields:
    """Return an Image: rgb8 or mono8 from uint8, or 32FC1 from float32."""
    height, width = pixels.shape[:2]
    encoding = "rgb8" if pixels.ndim == 3 else "mono8" if pixels.dtype == np.uint8 else "32FC1"
    layout = {"encoding": encoding, "is_bigendian": 0, "step": pixels[0].nbytes}
    return Fields(IMAGE, {"height": height, "width": width, "data": _bytes(pixels)} | layout)


def jpeg(rgb: Array, quality: int = 95) -> Fields:
    data = np.frombuffer(encode_image(rgb, ".jpg", quality), np.uint8)
    return Fields(COMPRESSED_IMAGE, {"format": "rgb8; jpeg compressed bgr8", "data": data})


def camera_info(camera: Camera) -> Fields:
    calibration = {
        "distortion_model": camera.lens.model,
        "d": [float(coefficient) for coefficient in camera.lens.coefficients],
        "k": camera.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": (camera.matrix @ np.eye(3, 4)).ravel(),
    }
    return Fields(CAMERA_INFO, uncalibrated(camera.width, camera.height).values | calibration)


def uncalibrated(width: int, height: int) -> Fields:
    """Return a CameraInfo whose K is all zero, which in ROS means no calibration."""
    values = {
        "width": width,
        "height": height,
        "distortion_model": "",
        "d": [],
        "k": np.zeros(9),
        "r": np.zeros(9),
        "p": np.zeros(12),
        "binning_x": 0,
        "binning_y": 0,
        "roi": {"x_offset": 0, "y_offset": 0, "height": 0, "width": 0, "do_rectify": False},
    }
    return Fields(CAMERA_INFO, values)


def cloud(points: Array) -> Fields:
    """Return an organised PointCloud2 from H x W records of float32 fields."""
    height, width = points.shape
    values = {
        "height": height,
        "width": width,
        "fields": [
            {"name": name, "offset": offset, "datatype": FLOAT32, "count": 1}
            for name, (_, offset, *_) in (points.dtype.fields or {}).items()
        ],
        "is_bigendian": False,
        "point_step": points.itemsize,
        "row_step": width * points.itemsize,
        "data": _bytes(points),
        "is_dense": False,
    }
    return Fields(CLOUD, values)


def pose(of: StampedPose, header: Header) -> Fields:
    """Return a PoseStamped. Its header names the parent frame, and not the camera's."""
    place = {
        "position": dict(zip("xyz", map(float, of.position), strict=True)),
        "orientation": dict(zip("xyzw", map(float, of.quaternion), strict=True)),
    }
    return Fields(
        POSE, {"header": header_fields(header) | {"frame_id": of.parent_frame}, "pose": place}
    )


def pose_with_covariance(of: StampedPose, covariance: Array, header: Header) -> Fields:
    """Return a PoseWithCovarianceStamped, from a 6 x 6 covariance in ROS's order."""
    values = pose(of, header).values
    place = {"pose": values["pose"], "covariance": covariance.astype(float).ravel()}
    return Fields(POSE_WITH_COVARIANCE, values | {"pose": place})


def tf_message(of: StampedPose, header: Header) -> Fields:
    """Return a TFMessage of one transform. It has no header but that transform's."""
    values = pose(of, header).values
    place = {"translation": values["pose"]["position"], "rotation": values["pose"]["orientation"]}
    link = {"header": values["header"], "child_frame_id": of.child_frame, "transform": place}
    return Fields(TF_MESSAGE, {"transforms": [link]})


def diagnostics(name: str, level: int, text: str, values: dict[str, object]) -> Fields:
    pairs = [{"key": key, "value": str(value)} for key, value in values.items()]
    status = {"level": level, "name": name, "message": text, "hardware_id": "endoscope"}
    return Fields(DIAGNOSTICS, {"status": [status | {"values": pairs}]})


def _bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).view(np.uint8).ravel()
