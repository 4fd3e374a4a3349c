"""Metric depth from a bronchoscope's single camera. This package never imports ROS."""

from mde_core.camera import Camera, FieldOfView
from mde_core.content.framing import Framing
from mde_core.errors import MdeError
from mde_core.estimator import DepthEstimator
from mde_core.frame import DepthFrame
from mde_core.motion.tracking import Tracking

__all__ = [
    "Camera",
    "DepthEstimator",
    "DepthFrame",
    "FieldOfView",
    "Framing",
    "MdeError",
    "Tracking",
]
