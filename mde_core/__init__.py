"""Metric depth from a bronchoscope's single camera. This package never imports ROS."""

from importlib import import_module
from typing import TYPE_CHECKING

from mde_core.errors import MdeError as MdeError

if TYPE_CHECKING:
    from mde_core.camera import Camera as Camera
    from mde_core.camera import FieldOfView as FieldOfView
    from mde_core.content.framing import Framing as Framing
    from mde_core.estimator import DepthEstimator as DepthEstimator
    from mde_core.frame import DepthFrame as DepthFrame
    from mde_core.pose.tracking import Tracking as Tracking

__version__ = "0.5.0"

# Imported on first use, so that `mde doctor` still runs where a dependency is missing.
_HOMES = {
    "Camera": "camera",
    "DepthEstimator": "estimator",
    "DepthFrame": "frame",
    "FieldOfView": "camera",
    "Framing": "content.framing",
    "Tracking": "pose.tracking",
}
__all__ = ["MdeError", *_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
