"""Arrays into messages."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header

from mde_core.arrays import Array
from mde_core.camera import Camera
from mde_core.outputs.cloud import POINT


def image_message(header: Header, pixels: Array) -> Image:
    """rgb8 from H x W x 3 uint8, or 32FC1 from H x W float32."""
    height, width = pixels.shape[:2]
    encoding = "rgb8" if pixels.ndim == 3 else "32FC1"
    message = Image(
        header=header, height=height, width=width, encoding=encoding, step=pixels[0].nbytes
    )
    # Assigning to `data` would copy twice, or check each byte.
    message.data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    return message


def depth_pixels(message: Image) -> Array:
    """A writable view of the pixels of a 32FC1 message from `image_message`."""
    return np.frombuffer(message.data, np.float32).reshape(message.height, message.width)


def camera_info_message(header: Header, camera: Camera) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model=camera.lens.model,
        d=[float(coefficient) for coefficient in camera.lens.coefficients],
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
    )


def cloud_message(header: Header, cloud: Array) -> PointCloud2:
    height, width = cloud.shape
    fields = [
        PointField(name=name, offset=offset, datatype=PointField.FLOAT32, count=1)
        for name, (_, offset, *_) in (POINT.fields or {}).items()
    ]
    message = PointCloud2(
        header=header,
        height=height,
        width=width,
        fields=fields,
        point_step=POINT.itemsize,
        row_step=width * POINT.itemsize,
        is_dense=False,
    )
    message.data.frombytes(cloud.view(np.uint8).data.cast("B"))
    return message


def status_message(
    header: Header, name: str, level: bytes, text: str, values: dict[str, object]
) -> DiagnosticArray:
    pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
    status = DiagnosticStatus(
        level=level, name=name, message=text, hardware_id="endoscope", values=pairs
    )
    return DiagnosticArray(header=header, status=[status])
