"""For `mde doctor`: passes a message through ROS's compiled parts, and names the middleware."""

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import CameraInfo

from mde_ros.process import find_ros


def main() -> None:
    find_ros()
    # CameraInfo holds NumPy arrays, which is where another NumPy than ROS's own would fail.
    for message in (CameraInfo(k=[1.0] * 9), DiagnosticArray()):
        if deserialize_message(serialize_message(message), type(message)) != message:
            raise SystemExit(f"a {type(message).__name__} changes in transit")
    print(get_rmw_implementation_identifier())


if __name__ == "__main__":
    main()
