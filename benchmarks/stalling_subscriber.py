"""A reliable subscriber in a process of its own, which a test or the soak can freeze."""

import rclpy
from sensor_msgs.msg import Image

from mde_ros.process import prepare_process

prepare_process()
rclpy.init()
node = rclpy.create_node("stalling_subscriber")
node.create_subscription(Image, "depth", lambda _: None, 3, raw=True)
rclpy.spin(node)
