"""The node's localization topics, and its transform on /tf."""

import math
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Path
from rclpy.lifecycle import LifecycleNode
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from mde_core.geometry.pose import StampedPose, distance
from mde_core.io.messages import fields
from mde_core.io.messages.topics import (
    CT_AIRWAY,
    CT_FRAME,
    CT_PATH,
    CT_POSE,
    CT_STATUS,
    CT_VIEW,
    TF,
)
from mde_core.pipeline.outputs.ct_view import CtView
from mde_core.pipeline.outputs.localization import pose_message, status_message
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.localization import Localization
from mde_ros.markers import airway_markers
from mde_ros.messages import stamp_in, to_message
from mde_ros.tf_message import NO_TF, encode_transform, tf_message_type

if TYPE_CHECKING:
    from mde_core.anatomy.ct import CtAirway

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# topic: its type, and its QoS or the messages kept for a slow subscriber
TOPICS: dict[str, tuple[Any, Any]] = {
    CT_POSE: (PoseWithCovarianceStamped, 10),
    CT_STATUS: (DiagnosticArray, 50),
    CT_PATH: (Path, 1),
    CT_AIRWAY: (MarkerArray, LATCHED),
    CT_VIEW: (Image, 3),
}
PATH_STEP, PATH_POSES, PATH_PERIOD = 2 * MM, 1000, 0.25  # The period is in seconds.


class LocalizationOutputs:
    """Only `publish_status` may be called from several threads."""

    def __init__(self, node: LifecycleNode, ct: "CtAirway") -> None:
        self._node, self._markers, self._view = node, airway_markers(ct), CtView(ct)
        self._publishers = {
            topic: node.create_lifecycle_publisher(kind, topic, qos)
            for topic, (kind, qos) in TOPICS.items()
        }
        if kind := tf_message_type():
            self._publishers[TF] = node.create_lifecycle_publisher(kind, TF, 100)
        else:
            node.get_logger().warning(f"{NO_TF}, so it is not published")
        self.clear_path()

    def publish_airway(self) -> None:
        self._publishers[CT_AIRWAY].publish(self._markers)

    def clear_path(self) -> None:
        self._path: deque[PoseStamped] = deque(maxlen=PATH_POSES)
        self._path_end: Array | None = None
        self._path_sent = -math.inf

    def publish(self, header: Header, frame: DepthFrame, found: Localization) -> None:
        """Send what one localized frame gives, the most urgent first."""
        if found.pose is not None:
            pose = to_message(header, pose_message(found, stamp_in(header)))
            if self._is_wanted(CT_POSE):
                self._publishers[CT_POSE].publish(pose)
            if self._is_wanted(TF) and header.frame_id not in ("", CT_FRAME):
                ct = ct_in_camera(header.frame_id, found.pose)
                self._publishers[TF].publish(encode_transform(ct, stamp_in(header)))
            if self._path_end is None or distance(found.pose, self._path_end) >= PATH_STEP:
                self._path.append(PoseStamped(header=pose.header, pose=pose.pose.pose))
                self._path_end = found.pose
        self.publish_status(header, found)
        if abs(found.seconds - self._path_sent) >= PATH_PERIOD and self._is_wanted(CT_PATH):
            self._path_sent, in_ct = found.seconds, Header(stamp=header.stamp, frame_id=CT_FRAME)
            self._publishers[CT_PATH].publish(Path(header=in_ct, poses=list(self._path)))
        if self._is_wanted(CT_VIEW):
            picture = fields.image(self._view(frame, found))
            self._publishers[CT_VIEW].publish(to_message(header, picture))

    def publish_status(self, header: Header, found: Localization, is_own: bool = True) -> None:
        if self._is_wanted(CT_STATUS):
            self._publishers[CT_STATUS].publish(to_message(header, status_message(found, is_own)))

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_lifecycle_publisher(publisher)

    def _is_wanted(self, topic: str) -> bool:
        return topic in self._publishers and self._publishers[topic].get_subscription_count() > 0


def ct_in_camera(optical_frame: str, pose: Array) -> StampedPose:
    """Return the CT as a child of the optical frame, which may have a parent in a robot's tree."""
    ct = StampedPose.from_matrix(0, np.linalg.inv(pose), optical_frame)
    return replace(ct, child_frame=CT_FRAME)
