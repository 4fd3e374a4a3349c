"""A calibrated camera, in the ROS optical frame: x right, y down, z forward."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mde_core.geometry.lens import EQUIDISTANT, Lens
from mde_core.utils.arrays import MAX_SIDE, Array, pixel_grid
from mde_core.utils.errors import CalibrationError
from mde_core.utils.files.text import read_yaml_strings

BINNING_REST = 16  # Cropping this few pixels only makes a frame's size divide evenly.


@dataclass(frozen=True)
class Border:
    """The centre and the radii of a scope's picture in pixels. A box's radii are half its sides."""

    cx: float
    cy: float
    rx: float
    ry: float
    is_round: bool = False

    def __post_init__(self) -> None:
        if not (math.isfinite(self.cx + self.cy + self.rx + self.ry) and min(self.rx, self.ry) > 0):
            raise CalibrationError("the border must be finite, with positive radii")

    def offset(self, x: float, y: float) -> float:
        """How far a pixel lies from the centre, as a share of the mean radius."""
        return 2 * math.hypot(x - self.cx, y - self.cy) / (self.rx + self.ry)

    def log_growth(self, earlier: "Border") -> tuple[float, float]:
        """The logarithms of its width and its height, over those of an earlier border."""
        return math.log(self.rx / earlier.rx), math.log(self.ry / earlier.ry)

    def scaled(self, sx: float, sy: float) -> "Border":
        cx, cy = _scaled(self.cx, sx), _scaled(self.cy, sy)
        return Border(cx, cy, self.rx * sx, self.ry * sy, self.is_round)


@dataclass(frozen=True)
class Camera:
    """Intrinsics for frames of one size. Pixel centres lie at whole coordinates."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    lens: Lens = field(default_factory=Lens)
    skew: float = 0.0
    # These change no ray. They help to tell whether the calibration fits a picture.
    border: Border | None = field(default=None, compare=False)  # As `mde calibrate` saw it.
    is_cropped: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if not (0 < self.width <= MAX_SIDE and 0 < self.height <= MAX_SIDE):
            raise CalibrationError(
                f"the image size {self.width}x{self.height} is outside 1 to {MAX_SIDE} px"
            )
        if not (np.isfinite(self.matrix).all() and self.fx > 0 and self.fy > 0):
            raise CalibrationError("the camera matrix must be finite, with positive focal lengths")

    @classmethod
    def from_ros(
        cls, width: int, height: int, k: Sequence[float], model: str, d: Sequence[float]
    ) -> "Camera":
        """From the fields that CameraInfo and calibration files share. P and R are not needed."""
        if len(k) != 9:
            raise CalibrationError(f"the camera matrix has {len(k)} numbers, not 9")
        if k[0] == 0:
            raise CalibrationError("the camera is uncalibrated (its matrix K starts with zero)")
        fx, skew, cx, below, fy, cy, *last_row = map(float, k)
        if below != 0 or last_row != [0, 0, 1]:
            raise CalibrationError("the camera matrix must read fx 0 cx, 0 fy cy, 0 0 1, by rows")
        return cls(width, height, fx, fy, cx, cy, Lens.from_ros(model, tuple(map(float, d))), skew)

    def rectified(self, p: Sequence[float]) -> "Camera":
        """The pinhole of this camera's rectified images, from the projection matrix P.

        Only a lens with no distortion can do without P, since its images keep the matrix K.
        """
        if not any(p):
            if self.lens.model == "equidistant" or any(self.lens.coefficients):
                raise CalibrationError(
                    "the images are rectified, but their calibration has distortion and no "
                    "projection matrix P, so it describes only the raw images. Use the raw topic, "
                    "or fill in P"
                )
            return self
        if len(p) != 12:
            raise CalibrationError(f"the projection matrix has {len(p)} numbers, not 12")
        return self.from_ros(self.width, self.height, [*p[:3], *p[4:7], *p[8:11]], "", ())

    @classmethod
    def from_yaml(cls, path: str | Path, rectified: bool = False) -> "Camera":
        """Read a ROS calibration file, for raw images or else for `rectified` ones."""
        fields = read_yaml_strings(Path(path))
        try:
            camera = cls.from_ros(
                _side(fields, "image_width"),
                _side(fields, "image_height"),
                _numbers(fields, "camera_matrix"),
                str(fields.get("distortion_model", "")),
                _numbers(fields, "distortion_coefficients"),
            )
            if rectified:
                has_p = fields.get("projection_matrix")
                return camera.rectified(_numbers(fields, "projection_matrix") if has_p else ())
            return replace(camera, border=_border(fields))
        except KeyError as error:
            raise CalibrationError(f"{path}: not a ROS calibration, it has no {error}") from error
        except (CalibrationError, TypeError, ValueError) as error:
            raise CalibrationError(f"{path}: {error}") from error

    def to_yaml(self, path: str | Path) -> None:
        def matrix(values: Array) -> dict[str, object]:
            rows, cols = values.shape
            return {"rows": rows, "cols": cols, "data": values.ravel().tolist()}

        fields = {
            "image_width": self.width,
            "image_height": self.height,
            "camera_name": "endoscope",
            "camera_matrix": matrix(self.matrix),
            "distortion_model": self.lens.model,
            "distortion_coefficients": matrix(np.array([self.lens.coefficients])),
            "rectification_matrix": matrix(np.eye(3)),
            "projection_matrix": matrix(self.matrix @ np.eye(3, 4)),
        }
        if self.border:
            *place, is_round = astuple(self.border)
            fields["round_border" if is_round else "border"] = [round(each, 1) for each in place]
        Path(path).write_text(yaml.safe_dump(fields, sort_keys=False, default_flow_style=None))

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, self.skew, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def project(self, rays: Array) -> Array:
        """Pixels (..., 2) of rays or points (..., 3); NaN outside the lens model's reach."""
        x, y = np.moveaxis(self.lens.distort(rays), -1, 0)
        return np.stack([self.fx * x + self.skew * y + self.cx, self.fy * y + self.cy], axis=-1)

    def unproject(self, pixels: Array) -> Array:
        """Unit rays (..., 3) of pixels (..., 2); NaN outside the lens model's reach."""
        y = (pixels[..., 1] - self.cy) / self.fy
        x = (pixels[..., 0] - self.cx - self.skew * y) / self.fx
        return self.lens.undistort(np.stack([x, y], axis=-1))

    def rays(self) -> Array:
        """The unit ray of every pixel, as height x width x 3."""
        return self.unproject(pixel_grid(self.width, self.height))

    def resized(self, width: int, height: int) -> "Camera":
        """The same camera after its frames are resized."""
        sx, sy = width / self.width, height / self.height
        matrix = self.fx * sx, self.fy * sy, _scaled(self.cx, sx), _scaled(self.cy, sy)
        border = self.border.scaled(sx, sy) if self.border else None
        return Camera(width, height, *matrix, self.lens, self.skew * sx, border, self.is_cropped)

    def cropped(self, x: int, y: int, width: int, height: int) -> "Camera":
        """The same camera after its frames are cropped."""
        moved = replace(self, width=width, height=height, cx=self.cx - x, cy=self.cy - y)
        if x == y == 0 and max(self.width - width, self.height - height) < BINNING_REST:
            return moved
        return replace(moved, border=None, is_cropped=True)

    def for_frame(self, width: int, height: int) -> "Camera":
        """This calibration at a frame's size. Another aspect means an unknown crop, and fails."""
        if (width, height) == (self.width, self.height):
            return self
        rounding = max(width, height, self.width, self.height)
        if abs(width * self.height - height * self.width) > rounding:
            raise CalibrationError(
                f"the calibration is for {self.width}x{self.height} but the frame is "
                f"{width}x{height}, another aspect ratio; calibrate at the frame's size"
            )
        return self.resized(width, height)


def _scaled(coordinate: float, factor: float) -> float:
    return (coordinate + 0.5) * factor - 0.5


def _border(fields: dict[str, Any]) -> Border | None:
    for key in ("round_border", "border"):
        if fields.get(key):
            if len(numbers := _numbers(fields, key)) != 4:
                raise CalibrationError(f"{key} must be four numbers: the centre and two radii")
            cx, cy, rx, ry = numbers
            return Border(cx, cy, rx, ry, key == "round_border")
    return None


def _numbers(fields: dict[str, Any], key: str) -> list[float]:
    entry = fields[key]
    texts = np.ravel(entry["data"] if isinstance(entry, dict) else entry).tolist()
    try:
        values = [float(word) for text in texts for word in str(text).split()]
    except ValueError as error:
        raise CalibrationError(f"{key}: {error}") from error
    # In a YAML list, `0,25` is two numbers, and four such would pass for a rational lens.
    shape = entry if isinstance(entry, dict) else {}
    stated = int(shape.get("rows") or 1) * int(shape.get("cols") or len(values))
    if len(values) > stated and any(values) and all(value.is_integer() for value in values):
        raise CalibrationError(
            f"{key} has {len(values)} numbers; write 0.5 for a decimal comma's 0,5"
        )
    return values


def _side(fields: dict[str, Any], key: str) -> int:
    values = _numbers(fields, key)
    if len(values) != 1 or not values[0].is_integer():
        raise CalibrationError(f"{key} must be a whole number")
    return int(values[0])


@dataclass(frozen=True)
class FieldOfView:
    """The rough stand-in for a calibration: an equidistant lens, centred on the content area."""

    degrees: float
    pixel_aspect: float = 1.0  # A pixel's width over its height.

    def __post_init__(self) -> None:
        if not 10 <= self.degrees <= 170:
            raise CalibrationError(f"the field of view must be 10 to 170 degrees: {self.degrees:g}")

    def camera(self, width: int, height: int, centre: tuple[float, float], span: float) -> Camera:
        """The camera that sees this angle across `span` pixels."""
        focal = float(span / np.radians(self.degrees))
        return Camera(width, height, focal, focal * self.pixel_aspect, *centre, EQUIDISTANT)


Calibration = Camera | FieldOfView
