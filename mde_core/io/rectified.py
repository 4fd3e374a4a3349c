"""Rectified topics. Their CameraInfo's K and D describe the raw images, and only P these."""

import re
from collections.abc import Sequence
from pathlib import Path

from mde_core.camera import Camera, _numbers
from mde_core.errors import CalibrationError
from mde_core.files.text import read_yaml_strings

RECTIFIED_LEAF = re.compile(r"image_rect|(?<![a-z])rect(ified)?(?![a-z])")


def is_rectified(topic: str) -> bool:
    """Whether an image topic is named like `image_rect_color` or `rect/image`, on any transport."""
    name = re.sub(r"/compressed(depth)?$", "", topic.lower())
    parent, leaf = f"/{name}".split("/")[-2:]
    return bool(RECTIFIED_LEAF.search(leaf)) or (parent == "rect" and "raw" not in leaf)


def rectified_camera(raw: Camera, p: Sequence[float]) -> Camera:
    """Return the pinhole camera of the 3 x 4 projection matrix `p`, which is given by rows."""
    if not any(p):
        if raw.lens.model == "equidistant" or any(raw.lens.coefficients):
            raise CalibrationError(
                "the images are rectified, but their calibration has distortion and no projection "
                "matrix P, so it describes only the raw images. Use the raw topic, or fill in P"
            )
        return raw
    if len(p) != 12:
        raise CalibrationError(f"the projection matrix has {len(p)} numbers, not 12")
    # The fourth column holds a stereo pair's baseline, which does not change a ray.
    k = [value for index, value in enumerate(p) if index % 4 != 3]
    try:
        return Camera.from_ros(raw.width, raw.height, k, "", ())
    except CalibrationError as error:
        raise CalibrationError(f"in the projection matrix P, {error}") from error


def read_calibration(path: str | Path, rectified: bool) -> Camera:
    """Read a calibration file for a camera's raw images, or for its rectified ones."""
    raw = Camera.from_yaml(path)
    if not rectified:
        return raw
    fields, key = read_yaml_strings(Path(path)), "projection_matrix"
    try:
        return rectified_camera(raw, _numbers(fields, key) if fields.get(key) else ())
    except (CalibrationError, KeyError, TypeError, ValueError) as error:
        raise CalibrationError(f"{path}: {error}") from error
