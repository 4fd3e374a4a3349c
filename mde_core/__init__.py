"""Metric depth from a bronchoscope's single camera. This package never imports ROS."""

from importlib import import_module
from typing import TYPE_CHECKING

from mde_core.utils.errors import MdeError as MdeError

if TYPE_CHECKING:
    from mde_core.calibration.hand_eye.calibrate import calibrate_hand_eye as calibrate_hand_eye
    from mde_core.geometry.camera import Camera as Camera
    from mde_core.geometry.camera import FieldOfView as FieldOfView
    from mde_core.geometry.pose import Tracking as Tracking
    from mde_core.pipeline.estimator import DepthEstimator as DepthEstimator
    from mde_core.view.content.framing import Framing as Framing
    from mde_core.view.frame import DepthFrame as DepthFrame
    from mde_core.view.localization import Localization as Localization

__version__ = "0.5.0"

# Imported on first use, so that `mde doctor` still runs where a dependency is missing.
_HOMES = {
    "Camera": "geometry.camera",
    "DepthEstimator": "pipeline.estimator",
    "DepthFrame": "view.frame",
    "FieldOfView": "geometry.camera",
    "Framing": "view.content.framing",
    "Localization": "view.localization",
    "Tracking": "geometry.pose",
    "calibrate_hand_eye": "calibration.hand_eye.calibrate",
}
__all__ = ["MdeError", *_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
