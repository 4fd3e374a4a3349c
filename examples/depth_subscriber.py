"""Reads the node's outputs the usual way, with cv_bridge and sensor_msgs_py.

With ROS 2 sourced and the node running: python3 examples/depth_subscriber.py
"""

import contextlib

import numpy as np
import rclpy
from cv_bridge import CvBridge
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from sensor_msgs_py import point_cloud2


class DepthSubscriber(Node):
    def __init__(self) -> None:
        super().__init__("depth_subscriber", namespace="endoscope")
        self._bridge = CvBridge()
        self.create_subscription(Image, "depth", self._on_depth, 1)
        self.create_subscription(PointCloud2, "points", self._on_points, 1)

    def _on_depth(self, message: Image) -> None:
        metres = self._bridge.imgmsg_to_cv2(message, "32FC1")
        # NaN is no answer, and +Inf an open lumen beyond the model's range.
        measured = metres[np.isfinite(metres) & (metres > 0)]
        if measured.size:
            text = f"median depth {1000 * np.median(measured):.1f} mm"
            self.get_logger().info(text, throttle_duration_sec=1.0)

    def _on_points(self, message: PointCloud2) -> None:
        xyz = point_cloud2.read_points_numpy(message, ["x", "y", "z"]).reshape(-1, 3)
        xyz = xyz[np.isfinite(xyz[:, 2])]
        if len(xyz):
            nearest = 1000 * np.linalg.norm(xyz, axis=1).min()
            text = f"{len(xyz)} points, the nearest at {nearest:.1f} mm"
            self.get_logger().info(text, throttle_duration_sec=1.0)


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(DepthSubscriber())
